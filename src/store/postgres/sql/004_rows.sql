-- Gives the tables the shape that src/store/tables/schema.rs declares, which also explains the columns.

-- When the PostgreSQL server was started on which nodes last used `id`. See identity.rs.
ALTER TABLE fanline.state ADD COLUMN server_started timestamptz;

CREATE TABLE fanline.counters (id integer PRIMARY KEY, last bigint NOT NULL);
INSERT INTO fanline.counters SELECT 1, CASE WHEN is_called THEN last_value ELSE 0 END FROM fanline.user_numbers;
DROP SEQUENCE fanline.user_numbers;

-- What an import that was killed may have left behind.
DROP TABLE IF EXISTS fanline.import_run, fanline.import_ties, fanline.import_posts, fanline.import_likes,
    fanline.import_profiles, fanline.import_findings, fanline.import_depths, fanline.import_users_plan,
    fanline.import_ties_plan, fanline.import_likes_plan, fanline.import_posts_plan, fanline.import_near;

CREATE TABLE fanline.requests (follower integer, followee integer, PRIMARY KEY (follower, followee));
CREATE TABLE fanline.blocks (actor integer, target integer, PRIMARY KEY (actor, target));
CREATE TABLE fanline.mutes (actor integer, target integer, PRIMARY KEY (actor, target));
INSERT INTO fanline.requests SELECT actor, target FROM fanline.ties WHERE kind = 1;
INSERT INTO fanline.blocks SELECT actor, target FROM fanline.ties WHERE kind = 2;
INSERT INTO fanline.mutes SELECT actor, target FROM fanline.ties WHERE kind = 3;
CREATE INDEX requests_by_followee ON fanline.requests (followee, follower);
CREATE INDEX blocks_by_target ON fanline.blocks (target, actor);

-- Nearly all rows are follows, so those stay where they are.
DELETE FROM fanline.ties WHERE kind > 0;
ALTER TABLE fanline.ties DROP COLUMN kind;
ALTER TABLE fanline.ties RENAME COLUMN actor TO follower;
ALTER TABLE fanline.ties RENAME COLUMN target TO followee;
ALTER TABLE fanline.ties RENAME TO follows;
ALTER TABLE fanline.follows ADD PRIMARY KEY (follower, followee);
CREATE INDEX follows_by_followee ON fanline.follows (followee, follower);

CREATE TABLE fanline.profiles (key integer PRIMARY KEY, name text, avatar_url text, data text);
INSERT INTO fanline.profiles
SELECT key, name, avatar_url, data FROM fanline.users WHERE coalesce(name, avatar_url, data) IS NOT NULL;
-- Dropping a column alone would leave its text on disk.
UPDATE fanline.users SET name = NULL, avatar_url = NULL, data = NULL WHERE key IN (SELECT key FROM fanline.profiles);

DROP INDEX fanline.users_erased, fanline.users_pulled;
ALTER TABLE fanline.users DROP COLUMN name, DROP COLUMN avatar_url, DROP COLUMN data,
    ADD COLUMN requests_sent    bigint NOT NULL DEFAULT 0,
    ADD COLUMN requests_waiting bigint NOT NULL DEFAULT 0,
    ADD COLUMN sweep_list       integer NOT NULL DEFAULT 0,
    ADD COLUMN sweep_last       bigint;
UPDATE fanline.users SET requests_sent = (SELECT count(*) FROM fanline.requests WHERE follower = key),
    requests_waiting = (SELECT count(*) FROM fanline.requests WHERE followee = key)
WHERE key IN (SELECT follower FROM fanline.requests UNION SELECT followee FROM fanline.requests);

-- The last position of the erasure's millisecond that a live post can have had.
ALTER TABLE fanline.users ADD COLUMN erased_through bigint, ADD COLUMN locked_through bigint;
UPDATE fanline.users SET erased_through = (erased_ms << 21) + 65535 WHERE erased_ms IS NOT NULL;
-- An erasure used to forget the lock. An account that had ever set that field counts as locked.
UPDATE fanline.users SET locked_through = erased_through WHERE erased_through IS NOT NULL AND fields_set & 16 > 0;

CREATE INDEX users_erasing ON fanline.users (key) WHERE erasing;
CREATE INDEX users_erased ON fanline.users (key) WHERE erased_through IS NOT NULL;
CREATE INDEX users_pulled_by_mode ON fanline.users (key) WHERE mode = 'pull';
CREATE INDEX users_pulled_by_threshold ON fanline.users (key) WHERE mode = 'auto' AND over_threshold;
CREATE INDEX keys_by_author ON fanline.idempotency_keys (author, post);

-- Data is text and not jsonb, which refuses \u0000 and reorders keys.
CREATE TABLE fanline.bodies (id bigint, text text, media text, data text);
INSERT INTO fanline.bodies SELECT id, text, media, data FROM fanline.posts WHERE NOT deleted ORDER BY id;
ALTER TABLE fanline.bodies ADD PRIMARY KEY (id);

ALTER TABLE fanline.posts RENAME TO old_posts;
CREATE TABLE fanline.posts (
    id            bigint NOT NULL,
    like_count    bigint NOT NULL,
    reply_count   bigint NOT NULL,
    thread_count  bigint NOT NULL,
    fingerprint   bigint,
    clock_ms      bigint,
    edited_ms     bigint,
    parent        bigint,
    root          bigint,
    parent_author integer,
    root_author   integer,
    author        integer  NOT NULL,
    visibility    smallint NOT NULL,
    deleted       boolean  NOT NULL,
    external_id   text COLLATE "C"
) WITH (fillfactor = 90);

CREATE INDEX old_replies ON fanline.old_posts (parent) WHERE parent IS NOT NULL;
WITH RECURSIVE roots (reply, root, root_author, is_counted) AS (
    SELECT reply.id, reply.parent, reply.parent_author, NOT reply.deleted AND reply.visibility <> 2
    FROM fanline.old_posts AS reply JOIN fanline.old_posts AS root ON root.id = reply.parent WHERE root.parent IS NULL
    UNION ALL
    SELECT id, root, root_author, NOT deleted AND visibility <> 2
    FROM roots, LATERAL (SELECT * FROM fanline.old_posts WHERE parent = roots.reply OFFSET 0) AS below
), threads AS (
    SELECT root AS post, count(*) AS replies FROM roots WHERE is_counted GROUP BY root
)
INSERT INTO fanline.posts
SELECT id, like_count, reply_count, coalesce(threads.replies, 0), fingerprint, NULL, edited_ms, parent, root, parent_author,
    root_author, author, visibility, deleted, external_id
FROM fanline.old_posts LEFT JOIN roots ON reply = id LEFT JOIN threads ON post = id ORDER BY id;
DROP TABLE fanline.old_posts;

ALTER TABLE fanline.posts ADD PRIMARY KEY (id);
CREATE INDEX posts_by_author ON fanline.posts (author, id) WHERE NOT deleted AND visibility <> 2;
CREATE INDEX posts_private ON fanline.posts (author, id) WHERE NOT deleted AND visibility = 2;
CREATE INDEX posts_by_root ON fanline.posts (root, id) WHERE root IS NOT NULL AND NOT deleted;
CREATE INDEX posts_by_parent ON fanline.posts (parent, id) WHERE parent IS NOT NULL AND NOT deleted;
CREATE INDEX posts_replies ON fanline.posts (author, parent, id) WHERE parent IS NOT NULL AND NOT deleted;
CREATE INDEX posts_deleted ON fanline.posts (author, id) WHERE deleted AND fingerprint IS NOT NULL;
CREATE INDEX posts_by_clock ON fanline.posts (clock_ms, id) WHERE clock_ms IS NOT NULL;
CREATE UNIQUE INDEX posts_by_external_id ON fanline.posts (external_id) WHERE external_id IS NOT NULL;

-- Counts no longer include private posts.
UPDATE fanline.posts SET reply_count = reply_count - private.replies
FROM (SELECT parent AS post, count(*) AS replies FROM fanline.posts WHERE NOT deleted AND visibility = 2 GROUP BY parent) AS private
WHERE id = private.post;
UPDATE fanline.users SET post_count = post_count - (
    SELECT count(*) FROM fanline.posts WHERE author = key AND NOT deleted AND visibility = 2 AND posts.id <= counted_through)
WHERE key IN (SELECT author FROM fanline.posts WHERE NOT deleted AND visibility = 2);

ALTER TABLE fanline.log ADD COLUMN root bigint, ADD COLUMN clock_ms bigint, ADD COLUMN imported boolean NOT NULL DEFAULT false;
CREATE INDEX log_by_clock ON fanline.log (clock_ms, position) WHERE clock_ms IS NOT NULL;
UPDATE fanline.log SET root = (SELECT coalesce(posts.root, id) FROM fanline.posts WHERE id = log.parent) WHERE parent IS NOT NULL;

CREATE TABLE fanline.ended_follows (follower integer, followee integer, PRIMARY KEY (follower, followee));
CREATE TABLE fanline.ended_blocks (actor integer, target integer, PRIMARY KEY (actor, target));
CREATE TABLE fanline.ended_mutes (actor integer, target integer, PRIMARY KEY (actor, target));
CREATE TABLE fanline.ended_likes (actor integer, post bigint, PRIMARY KEY (actor, post));
CREATE INDEX ended_follows_by_followee ON fanline.ended_follows (followee, follower);
