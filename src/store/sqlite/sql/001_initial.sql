CREATE TABLE state (
    one             INTEGER PRIMARY KEY CHECK (one = 1),
    head            INTEGER NOT NULL DEFAULT 0,
    trimmed_through INTEGER NOT NULL DEFAULT 0,
    last_reset      INTEGER NOT NULL DEFAULT 0,
    paused          INTEGER NOT NULL DEFAULT 0,
    user_count      INTEGER NOT NULL DEFAULT 0,
    cursor_key      BLOB NOT NULL
) STRICT;

-- randomblob is ChaCha20 seeded by the operating system.
INSERT INTO state (one, cursor_key) VALUES (1, randomblob(32));

CREATE TABLE log (
    position INTEGER PRIMARY KEY,
    kind     TEXT NOT NULL,
    actor    INTEGER, -- the user who acted
    target   INTEGER, -- the other user: the end of a tie, or the author of a liked or answered post
    post     INTEGER, -- null for a new post, whose id is the position
    parent   INTEGER
) STRICT;

CREATE TABLE users (
    key             INTEGER PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    locked          INTEGER NOT NULL DEFAULT 0,
    suspended       INTEGER NOT NULL DEFAULT 0,
    erasing         INTEGER NOT NULL DEFAULT 0,
    erased_ms       INTEGER, -- when the last erasure began
    fields_set      INTEGER NOT NULL DEFAULT 0, -- which no import may set: see codes.rs
    follower_count  INTEGER NOT NULL DEFAULT 0,
    following_count INTEGER NOT NULL DEFAULT 0,
    post_count      INTEGER NOT NULL DEFAULT 0, -- of the posts up to the next column: see post_counts.rs
    counted_through INTEGER NOT NULL DEFAULT 0,
    mode            TEXT NOT NULL DEFAULT 'auto',
    over_threshold  INTEGER NOT NULL DEFAULT 0,
    last_pulled     INTEGER,
    name            TEXT,
    avatar_url      TEXT,
    data            TEXT
) STRICT;

CREATE INDEX users_by_last_pulled ON users (last_pulled) WHERE last_pulled IS NOT NULL;
CREATE INDEX users_erasing ON users (erasing) WHERE erasing = 1;
CREATE INDEX users_pulled ON users (mode) WHERE mode = 'pull' OR (mode = 'auto' AND over_threshold);

CREATE TABLE follows (
    follower INTEGER NOT NULL,
    followee INTEGER NOT NULL,
    PRIMARY KEY (follower, followee)
) STRICT, WITHOUT ROWID;

CREATE INDEX follows_by_followee ON follows (followee, follower);

CREATE TABLE requests (
    follower INTEGER NOT NULL,
    followee INTEGER NOT NULL,
    PRIMARY KEY (follower, followee)
) STRICT, WITHOUT ROWID;

CREATE INDEX requests_by_followee ON requests (followee, follower);

CREATE TABLE blocks (
    actor  INTEGER NOT NULL,
    target INTEGER NOT NULL,
    PRIMARY KEY (actor, target)
) STRICT, WITHOUT ROWID;

CREATE INDEX blocks_by_target ON blocks (target, actor);

CREATE TABLE mutes (
    actor  INTEGER NOT NULL,
    target INTEGER NOT NULL,
    PRIMARY KEY (actor, target)
) STRICT, WITHOUT ROWID;

-- A deleted post keeps its row, without content, so that its external id stays reserved and an
-- import does not bring it back. Its date is in its id.
CREATE TABLE posts (
    id            INTEGER PRIMARY KEY,
    author        INTEGER NOT NULL,
    deleted       INTEGER NOT NULL DEFAULT 0,
    visibility    INTEGER NOT NULL, -- 0 public, 1 followers, 2 private
    parent        INTEGER,
    parent_author INTEGER,
    edited_ms     INTEGER,
    like_count    INTEGER NOT NULL DEFAULT 0,
    reply_count   INTEGER NOT NULL DEFAULT 0,
    fingerprint   INTEGER, -- null once its author is erased
    external_id   TEXT,
    text          TEXT,
    media         TEXT,
    data          TEXT
) STRICT;

-- Every index ends with the row id, so these are in (author, id) and (parent, id) order.
CREATE INDEX posts_by_author ON posts (author) WHERE deleted = 0;
CREATE INDEX posts_by_parent ON posts (parent) WHERE parent IS NOT NULL AND deleted = 0;
CREATE INDEX posts_deleted ON posts (author) WHERE deleted = 1 AND fingerprint IS NOT NULL;
CREATE UNIQUE INDEX posts_by_external_id ON posts (external_id) WHERE external_id IS NOT NULL;

-- The likes of a deleted post stay, which keeps a delete O(1).
CREATE TABLE likes (
    actor INTEGER NOT NULL,
    post  INTEGER NOT NULL,
    PRIMARY KEY (actor, post)
) STRICT, WITHOUT ROWID;

CREATE TABLE idempotency_keys (
    post       INTEGER PRIMARY KEY,
    author     INTEGER NOT NULL,
    key        TEXT NOT NULL,
    visibility INTEGER NOT NULL, -- as first asked for, whatever edits came later
    UNIQUE (author, key)
) STRICT;
