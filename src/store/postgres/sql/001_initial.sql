-- The log's head is its last event, or trimmed_through. So this row is seldom written, and a long
-- transaction elsewhere in the database cannot pile up versions of it for every read to walk.
CREATE TABLE fanline.state (
    one             boolean PRIMARY KEY DEFAULT true CHECK (one),
    trimmed_through bigint  NOT NULL DEFAULT 0,
    last_reset      bigint  NOT NULL DEFAULT 0,
    paused          boolean NOT NULL DEFAULT false,
    id              uuid    NOT NULL DEFAULT gen_random_uuid(),
    cursor_key      bytea   NOT NULL DEFAULT sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()))
);

INSERT INTO fanline.state DEFAULT VALUES;

CREATE TABLE fanline.log (
    position bigint PRIMARY KEY,
    kind     text NOT NULL,
    actor    integer, -- the user who acted
    target   integer, -- the other user: the end of a tie, or the author of a liked or answered post
    post     bigint,  -- null for a new post, whose id is the position
    parent   bigint
);

CREATE SEQUENCE fanline.user_numbers AS integer;

CREATE TABLE fanline.users (
    follower_count  bigint NOT NULL DEFAULT 0,
    following_count bigint NOT NULL DEFAULT 0,
    post_count      bigint NOT NULL DEFAULT 0, -- of the posts up to the next column: see fn_settle_count
    counted_through bigint NOT NULL DEFAULT 0,
    last_pulled     bigint,
    erased_ms       bigint, -- when the last erasure began
    key             integer PRIMARY KEY,
    fields_set      integer NOT NULL DEFAULT 0, -- which no import may set: see codes.rs
    locked          boolean NOT NULL DEFAULT false,
    suspended       boolean NOT NULL DEFAULT false,
    erasing         boolean NOT NULL DEFAULT false,
    over_threshold  boolean NOT NULL DEFAULT false,
    mode            text NOT NULL DEFAULT 'auto',
    id              text COLLATE "C" NOT NULL UNIQUE,
    name            text,
    avatar_url      text,
    data            text -- not jsonb, which refuses \u0000 and reorders keys
) WITH (fillfactor = 80);

CREATE INDEX users_by_last_pulled ON fanline.users (last_pulled) WHERE last_pulled IS NOT NULL;
CREATE INDEX users_erased ON fanline.users (erasing) WHERE erased_ms IS NOT NULL;
CREATE INDEX users_pulled ON fanline.users (mode) WHERE mode = 'pull' OR (mode = 'auto' AND over_threshold);

CREATE TABLE fanline.ties (
    actor  integer NOT NULL,
    kind   integer NOT NULL, -- 0 follows, 1 asks to follow, 2 blocks, 3 mutes
    target integer NOT NULL,
    PRIMARY KEY (actor, kind, target)
);

CREATE INDEX ties_by_target ON fanline.ties (target, kind, actor);

-- A deleted post keeps its row, without content, so that its external id stays reserved and an
-- import does not bring it back. Its date is in its id.
CREATE TABLE fanline.posts (
    id            bigint PRIMARY KEY,
    like_count    bigint NOT NULL DEFAULT 0,
    reply_count   bigint NOT NULL DEFAULT 0,
    fingerprint   bigint, -- null once its author is erased
    edited_ms     bigint,
    parent        bigint,
    parent_author integer,
    author        integer  NOT NULL,
    visibility    smallint NOT NULL, -- 0 public, 1 followers, 2 private
    deleted       boolean  NOT NULL DEFAULT false,
    external_id   text COLLATE "C",
    text          text,
    media         text,
    data          text
) WITH (fillfactor = 95);

CREATE INDEX posts_by_author ON fanline.posts (author, id) WHERE NOT deleted;
CREATE INDEX posts_by_parent ON fanline.posts (parent, id) WHERE parent IS NOT NULL AND NOT deleted;
CREATE INDEX posts_deleted ON fanline.posts (author) WHERE deleted AND fingerprint IS NOT NULL;
CREATE UNIQUE INDEX posts_by_external_id ON fanline.posts (external_id) WHERE external_id IS NOT NULL;

-- The likes of a deleted post stay, which keeps a delete O(1).
CREATE TABLE fanline.likes (
    post  bigint  NOT NULL,
    actor integer NOT NULL,
    PRIMARY KEY (actor, post)
);

CREATE TABLE fanline.idempotency_keys (
    post       bigint PRIMARY KEY,
    author     integer  NOT NULL,
    visibility smallint NOT NULL, -- as first asked for, whatever edits came later
    key        text COLLATE "C" NOT NULL,
    UNIQUE (author, key)
);

CREATE TABLE fanline.nodes (
    id        bigint PRIMARY KEY,
    expires   timestamptz NOT NULL,
    delivers  boolean NOT NULL,
    timelines text,
    report    bigint[] NOT NULL
);
