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
    actor    INTEGER, -- the author or follower
    subject  INTEGER  -- the deleted post or the followee
) STRICT;

CREATE TABLE users (
    key             INTEGER PRIMARY KEY,
    id              TEXT NOT NULL UNIQUE,
    follower_count  INTEGER NOT NULL DEFAULT 0,
    following_count INTEGER NOT NULL DEFAULT 0,
    post_count      INTEGER NOT NULL DEFAULT 0,
    mode            TEXT NOT NULL DEFAULT 'auto',
    over_threshold  INTEGER NOT NULL DEFAULT 0,
    last_pulled     INTEGER
) STRICT;

CREATE INDEX users_by_last_pulled ON users (last_pulled) WHERE last_pulled IS NOT NULL;
CREATE INDEX users_pulled ON users (mode) WHERE mode = 'pull' OR (mode = 'auto' AND over_threshold);

CREATE TABLE follows (
    follower INTEGER NOT NULL,
    followee INTEGER NOT NULL,
    PRIMARY KEY (follower, followee)
) STRICT, WITHOUT ROWID;

CREATE INDEX follows_by_followee ON follows (followee, follower);

-- A deleted post keeps its row, without content, so that its external id stays reserved and an
-- import does not bring it back. Its date is in its id.
CREATE TABLE posts (
    id          INTEGER PRIMARY KEY,
    author      INTEGER NOT NULL,
    deleted     INTEGER NOT NULL DEFAULT 0,
    fingerprint INTEGER NOT NULL,
    external_id TEXT,
    text        TEXT,
    media       TEXT,
    data        TEXT
) STRICT;

-- Every index ends with the row id, so this one is in (author, id) order.
CREATE INDEX posts_by_author ON posts (author) WHERE deleted = 0;
CREATE UNIQUE INDEX posts_by_external_id ON posts (external_id) WHERE external_id IS NOT NULL;

CREATE TABLE idempotency_keys (
    post   INTEGER PRIMARY KEY,
    author INTEGER NOT NULL,
    key    TEXT NOT NULL,
    UNIQUE (author, key)
) STRICT;
