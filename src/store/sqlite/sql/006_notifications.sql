-- Adds notifications, mentions, markers and webhooks. The files in src/store/tables/ explain the columns.

ALTER TABLE log ADD COLUMN notification INTEGER;
ALTER TABLE log ADD COLUMN notification_code INTEGER;
ALTER TABLE users ADD COLUMN follow_notification INTEGER;
ALTER TABLE posts ADD COLUMN like_notification INTEGER;
ALTER TABLE posts ADD COLUMN repost_notification INTEGER;
ALTER TABLE bodies ADD COLUMN mentions TEXT;
ALTER TABLE likes ADD COLUMN notification INTEGER;
ALTER TABLE likes ADD COLUMN notified_at INTEGER;
ALTER TABLE reposts ADD COLUMN notification INTEGER;
ALTER TABLE reposts ADD COLUMN notified_at INTEGER;

CREATE TABLE notifications (
    key         INTEGER PRIMARY KEY,
    kind        TEXT NOT NULL,
    recipient   INTEGER,
    list        INTEGER,
    post        INTEGER,
    cause       INTEGER,
    place       INTEGER NOT NULL,
    place_ms    INTEGER NOT NULL,
    actor       INTEGER,
    actor_count INTEGER NOT NULL
) STRICT;

CREATE INDEX notifications_by_list ON notifications (list, place) WHERE list IS NOT NULL;
CREATE INDEX notifications_by_cause ON notifications (cause) WHERE cause IS NOT NULL;

CREATE TABLE earlier_actions (
    notification INTEGER,
    position     INTEGER,
    actor        INTEGER NOT NULL,
    acted_ms     INTEGER NOT NULL,
    PRIMARY KEY (notification, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE notified_follows (
    follower     INTEGER,
    followee     INTEGER,
    notification INTEGER NOT NULL,
    notified_at  INTEGER NOT NULL,
    PRIMARY KEY (follower, followee)
) STRICT, WITHOUT ROWID;

CREATE TABLE undone_actions (
    position     INTEGER PRIMARY KEY,
    undone_ms    INTEGER NOT NULL,
    actor        INTEGER NOT NULL,
    action       TEXT NOT NULL,
    kind         TEXT NOT NULL,
    recipient    INTEGER NOT NULL,
    post         INTEGER,
    notification INTEGER,
    notified_at  INTEGER,
    acted_ms     INTEGER,
    UNIQUE (actor, action)
) STRICT;

CREATE INDEX undone_by_actor ON undone_actions (actor);
CREATE INDEX undone_by_recipient ON undone_actions (recipient);

CREATE TABLE markers (key INTEGER PRIMARY KEY, notifications INTEGER NOT NULL, home INTEGER NOT NULL) STRICT;

CREATE TABLE webhooks (
    id             INTEGER PRIMARY KEY,
    delivered      INTEGER NOT NULL,
    sending        INTEGER NOT NULL,
    sender         INTEGER NOT NULL,
    lease_until_ms INTEGER NOT NULL
) STRICT;
