-- Adds notifications, mentions, markers and webhooks. The files in src/store/tables/ explain the columns.

ALTER TABLE fanline.log
    ADD COLUMN notification bigint,
    ADD COLUMN notification_code smallint;
ALTER TABLE fanline.users
    ADD COLUMN follow_notification bigint;
ALTER TABLE fanline.posts
    ADD COLUMN like_notification bigint,
    ADD COLUMN repost_notification bigint;
ALTER TABLE fanline.bodies
    ADD COLUMN mentions text;
ALTER TABLE fanline.likes
    ADD COLUMN notification bigint,
    ADD COLUMN notified_at bigint;
ALTER TABLE fanline.reposts
    ADD COLUMN notification bigint,
    ADD COLUMN notified_at bigint;

CREATE TABLE fanline.notifications (
    key         bigint PRIMARY KEY,
    kind        text NOT NULL,
    recipient   integer,
    list        bigint,
    post        bigint,
    cause       bigint,
    place       bigint NOT NULL,
    place_ms    bigint NOT NULL,
    actor       integer,
    actor_count bigint NOT NULL
);

CREATE INDEX notifications_by_list ON fanline.notifications (list, place, key) WHERE list IS NOT NULL;
CREATE INDEX notifications_by_cause ON fanline.notifications (cause, key) WHERE cause IS NOT NULL;

CREATE TABLE fanline.earlier_actions (
    notification bigint,
    position     bigint,
    actor        integer NOT NULL,
    acted_ms     bigint NOT NULL,
    PRIMARY KEY (notification, position)
);

CREATE TABLE fanline.notified_follows (
    follower     integer,
    followee     integer,
    notification bigint NOT NULL,
    notified_at  bigint NOT NULL,
    PRIMARY KEY (follower, followee)
);

CREATE TABLE fanline.undone_actions (
    position     bigint PRIMARY KEY,
    undone_ms    bigint NOT NULL,
    actor        integer NOT NULL,
    action       text COLLATE "C" NOT NULL,
    kind         text NOT NULL,
    recipient    integer NOT NULL,
    post         bigint,
    notification bigint,
    notified_at  bigint,
    acted_ms     bigint,
    UNIQUE (actor, action)
);

CREATE INDEX undone_by_actor ON fanline.undone_actions (actor, position);
CREATE INDEX undone_by_recipient ON fanline.undone_actions (recipient, position);

CREATE TABLE fanline.markers (
    key           integer PRIMARY KEY,
    notifications bigint NOT NULL,
    home          bigint NOT NULL
) WITH (fillfactor = 80);

CREATE TABLE fanline.webhooks (
    id             smallint PRIMARY KEY,
    delivered      bigint NOT NULL,
    sending        bigint NOT NULL,
    sender         bigint NOT NULL,
    lease_until_ms bigint NOT NULL
);
