-- Gives the tables the shape that src/store/tables/schema.rs declares, which also explains the columns.

CREATE TABLE counters (id INTEGER PRIMARY KEY, last INTEGER NOT NULL) STRICT;
INSERT INTO counters SELECT 1, user_count FROM state;
ALTER TABLE state DROP COLUMN user_count;

CREATE TABLE profiles (key INTEGER PRIMARY KEY, name TEXT, avatar_url TEXT, data TEXT) STRICT;
INSERT INTO profiles SELECT key, name, avatar_url, data FROM users WHERE coalesce(name, avatar_url, data) IS NOT NULL;

DROP INDEX users_erasing;
DROP INDEX users_pulled;
ALTER TABLE users DROP COLUMN data;
ALTER TABLE users DROP COLUMN avatar_url;
ALTER TABLE users DROP COLUMN name;
ALTER TABLE users ADD COLUMN requests_sent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE users ADD COLUMN requests_waiting INTEGER NOT NULL DEFAULT 0;
ALTER TABLE users ADD COLUMN sweep_list INTEGER NOT NULL DEFAULT 0;
ALTER TABLE users ADD COLUMN sweep_last INTEGER;
UPDATE users SET requests_sent = (SELECT count(*) FROM requests WHERE follower = key),
    requests_waiting = (SELECT count(*) FROM requests WHERE followee = key)
WHERE key IN (SELECT follower FROM requests UNION SELECT followee FROM requests);

-- The last position of the erasure's millisecond that a live post can have had.
ALTER TABLE users ADD COLUMN erased_through INTEGER;
UPDATE users SET erased_through = (erased_ms << 21) + 65535 WHERE erased_ms IS NOT NULL;
-- If ids were ahead of the clock, the erased posts lie above that. They have lost their fingerprints,
-- unless the erasure is still going on.
UPDATE users SET erased_through = max(erased_through, erased.newest)
FROM (SELECT author, max(posts.id) AS newest FROM posts CROSS JOIN users ON key = author
      WHERE fingerprint IS NULL OR erasing GROUP BY author) AS erased
WHERE key = erased.author;
ALTER TABLE users ADD COLUMN locked_through INTEGER;
-- An erasure used to forget the lock. An account that had ever set that field counts as locked.
UPDATE users SET locked_through = erased_through WHERE erased_through IS NOT NULL AND fields_set & 16 > 0;

CREATE INDEX users_erasing ON users (key) WHERE erasing;
CREATE INDEX users_erased ON users (key) WHERE erased_through IS NOT NULL;
CREATE INDEX users_pulled_by_mode ON users (key) WHERE mode = 'pull';
CREATE INDEX users_pulled_by_threshold ON users (key) WHERE mode = 'auto' AND over_threshold;
CREATE INDEX keys_by_author ON idempotency_keys (author);

CREATE TABLE bodies (id INTEGER PRIMARY KEY, text TEXT, media TEXT, data TEXT) STRICT;
INSERT INTO bodies SELECT id, text, media, data FROM posts WHERE NOT deleted;

ALTER TABLE posts RENAME TO old_posts;
CREATE TABLE posts (
    id            INTEGER PRIMARY KEY,
    author        INTEGER NOT NULL,
    deleted       INTEGER NOT NULL,
    visibility    INTEGER NOT NULL,
    parent        INTEGER,
    parent_author INTEGER,
    root          INTEGER,
    root_author   INTEGER,
    clock_ms      INTEGER,
    edited_ms     INTEGER,
    like_count    INTEGER NOT NULL,
    reply_count   INTEGER NOT NULL,
    thread_count  INTEGER NOT NULL,
    fingerprint   INTEGER,
    external_id   TEXT
) STRICT;

CREATE INDEX old_replies ON old_posts (parent) WHERE parent IS NOT NULL;
CREATE TABLE roots (reply INTEGER PRIMARY KEY, root INTEGER, root_author INTEGER);
WITH RECURSIVE below (reply, root, root_author) AS (
    SELECT reply.id, reply.parent, reply.parent_author
    FROM old_posts AS reply CROSS JOIN old_posts AS root ON root.id = reply.parent WHERE root.parent IS NULL
    UNION ALL
    SELECT id, root, root_author FROM below CROSS JOIN old_posts ON parent = reply
)
INSERT INTO roots SELECT * FROM below;

INSERT INTO posts
SELECT id, author, deleted, visibility, parent, parent_author, root, root_author, NULL, edited_ms, like_count, reply_count, 0,
    fingerprint, external_id
FROM old_posts LEFT JOIN roots ON reply = id ORDER BY id;
DROP TABLE old_posts;
DROP TABLE roots;

UPDATE posts SET thread_count = threads.replies
FROM (SELECT root AS post, count(*) AS replies FROM posts WHERE root IS NOT NULL AND NOT deleted AND visibility <> 2 GROUP BY root) AS threads
WHERE id = threads.post;

-- Every index ends with the row id.
CREATE INDEX posts_by_author ON posts (author) WHERE NOT deleted AND visibility <> 2;
CREATE INDEX posts_private ON posts (author) WHERE NOT deleted AND visibility = 2;
CREATE INDEX posts_by_root ON posts (root) WHERE root IS NOT NULL AND NOT deleted;
CREATE INDEX posts_by_parent ON posts (parent) WHERE parent IS NOT NULL AND NOT deleted;
CREATE INDEX posts_replies ON posts (author, parent) WHERE parent IS NOT NULL AND NOT deleted;
CREATE INDEX posts_deleted ON posts (author) WHERE deleted AND fingerprint IS NOT NULL;
CREATE INDEX posts_by_clock ON posts (clock_ms) WHERE clock_ms IS NOT NULL;
CREATE UNIQUE INDEX posts_by_external_id ON posts (external_id) WHERE external_id IS NOT NULL;

-- Counts no longer include private posts.
UPDATE posts SET reply_count = reply_count - private.replies
FROM (SELECT parent AS post, count(*) AS replies FROM posts WHERE NOT deleted AND visibility = 2 GROUP BY parent) AS private
WHERE id = private.post;
UPDATE users SET post_count = post_count - (
    SELECT count(*) FROM posts WHERE author = key AND NOT deleted AND visibility = 2 AND posts.id <= counted_through)
WHERE key IN (SELECT author FROM posts WHERE NOT deleted AND visibility = 2);

ALTER TABLE log ADD COLUMN root INTEGER;
ALTER TABLE log ADD COLUMN clock_ms INTEGER;
ALTER TABLE log ADD COLUMN imported INTEGER NOT NULL DEFAULT 0;
CREATE INDEX log_by_clock ON log (clock_ms) WHERE clock_ms IS NOT NULL;
UPDATE log SET root = (SELECT coalesce(posts.root, id) FROM posts WHERE id = log.parent) WHERE parent IS NOT NULL;

CREATE TABLE ended_follows (follower INTEGER, followee INTEGER, PRIMARY KEY (follower, followee)) STRICT, WITHOUT ROWID;
CREATE TABLE ended_blocks (actor INTEGER, target INTEGER, PRIMARY KEY (actor, target)) STRICT, WITHOUT ROWID;
CREATE TABLE ended_mutes (actor INTEGER, target INTEGER, PRIMARY KEY (actor, target)) STRICT, WITHOUT ROWID;
CREATE TABLE ended_likes (actor INTEGER, post INTEGER, PRIMARY KEY (actor, post)) STRICT, WITHOUT ROWID;
CREATE INDEX ended_follows_by_followee ON ended_follows (followee, follower);
