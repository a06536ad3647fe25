-- Restoring a copy, and the definition of a feed.

CREATE FUNCTION fanline.fn_known_user(_id text) RETURNS integer STRICT LANGUAGE plpgsql AS $$
DECLARE
    _key integer := (SELECT key FROM fanline.users WHERE id = _id);
BEGIN
    IF _key IS NULL THEN RAISE 'no earlier row is the user %', _id; END IF;
    RETURN _key;
END $$;

-- Nobody else sees the rows yet, so this needs no lock.
CREATE FUNCTION fanline.fn_restore_rows(_table text, _rows json) RETURNS void BY_INDEX AS $$
BEGIN
    CASE _table
        WHEN 'users' THEN
            INSERT INTO fanline.users (key, id, name, avatar_url, data, locked, suspended, erasing, erased_ms, fields_set, mode, over_threshold)
            SELECT * FROM json_to_recordset(_rows) AS (
                key integer, id text, name text, avatar_url text, data text, locked boolean, suspended boolean,
                erasing boolean, erased_ms bigint, fields_set integer, mode text, over_threshold boolean);
        WHEN 'ties' THEN
            INSERT INTO fanline.ties (actor, kind, target)
            SELECT fanline.fn_known_user(actor), kind, fanline.fn_known_user(target)
            FROM json_to_recordset(_rows) AS (actor text, kind integer, target text);
        WHEN 'posts' THEN
            INSERT INTO fanline.posts (id, author, external_id, text, media, data, visibility, parent, parent_author, edited_ms, deleted, fingerprint)
            SELECT id, fanline.fn_known_user(author), external_id, text, media, data, visibility, parent,
                fanline.fn_known_user(parent_author), edited_ms, deleted, fingerprint
            FROM json_to_recordset(_rows) AS (
                id bigint, author text, external_id text, text text, media text, data text, visibility smallint,
                parent bigint, parent_author text, edited_ms bigint, deleted boolean, fingerprint bigint);
        WHEN 'likes' THEN
            INSERT INTO fanline.likes (actor, post, liked_ms)
            SELECT fanline.fn_known_user(actor), post, liked_ms
            FROM json_to_recordset(_rows) AS (actor text, post bigint, liked_ms bigint);
        WHEN 'keys' THEN
            INSERT INTO fanline.idempotency_keys (author, key, post, visibility)
            SELECT fanline.fn_known_user(author), key, post, visibility
            FROM json_to_recordset(_rows) AS (author text, key text, post bigint, visibility smallint);
    END CASE;
END $$;

-- Returns what is wrong with the rows, if anything, and else counts them.
CREATE FUNCTION fanline.fn_restore_check() RETURNS text IN_BULK AS $$
DECLARE
    _cause text;
BEGIN
    ANALYZE fanline.users, fanline.ties, fanline.posts, fanline.likes, fanline.idempotency_keys;
    _cause := coalesce(
        (SELECT format('the post %s has no row, but a like or a key names it', min(post))
         FROM (SELECT post FROM fanline.likes UNION ALL SELECT post FROM fanline.idempotency_keys) AS named
         WHERE NOT EXISTS (SELECT FROM fanline.posts WHERE id = post) HAVING count(*) > 0),
        (SELECT format('the post %s answers one that has no row, or another author', min(id))
         FROM fanline.posts AS reply WHERE parent IS NOT NULL
            AND NOT EXISTS (SELECT FROM fanline.posts WHERE id = reply.parent AND author = reply.parent_author)
         HAVING count(*) > 0),
        (SELECT format('a block by %s stands beside a follow or a request', id)
         FROM fanline.ties AS block JOIN fanline.users ON key = actor
         WHERE kind = 2 AND (
            EXISTS (SELECT FROM fanline.ties WHERE actor = block.actor AND kind IN (0, 1) AND target = block.target)
            OR EXISTS (SELECT FROM fanline.ties WHERE actor = block.target AND kind IN (0, 1) AND target = block.actor))
         LIMIT 1));
    IF _cause IS NOT NULL THEN RETURN _cause; END IF;

    UPDATE fanline.users SET
        follower_count = (SELECT count(*) FROM fanline.ties WHERE target = key AND kind = 0),
        following_count = (SELECT count(*) FROM fanline.ties WHERE actor = key AND kind = 0),
        (post_count, counted_through) =
            (SELECT count(*), coalesce(max(id), 0) FROM fanline.posts WHERE author = key AND NOT deleted);
    UPDATE fanline.posts SET like_count = sums.likes, reply_count = sums.replies
    FROM (SELECT post, sum(likes) AS likes, sum(replies) AS replies
          FROM (SELECT post, 1, 0 FROM fanline.likes
                UNION ALL SELECT parent, 0, 1 FROM fanline.posts WHERE parent IS NOT NULL AND NOT deleted
          ) AS each (post, likes, replies) GROUP BY post) AS sums
    WHERE id = sums.post;
    RETURN NULL;
END $$;

-- `_state` is as fn_state gives it. Running nodes have read the cursor key, so then it stays.
CREATE FUNCTION fanline.fn_restore_finish(_users bigint, _last_number bigint, _state bigint[], _cursor_key bytea, _now_ms bigint)
RETURNS void IN_BULK AS $$
BEGIN
    PERFORM fanline.fn_lock();
    IF (SELECT count(*) FROM fanline.users) <> _users THEN
        RAISE 'a running node wrote to the store meanwhile';
    END IF;
    PERFORM setval('fanline.user_numbers', greatest(_last_number, 1));
    DELETE FROM fanline.log WHERE position <= _state[1];
    UPDATE fanline.state SET trimmed_through = greatest(trimmed_through, _state[1]), paused = _state[4] > 0,
        ranking = _state[5], ranking_share = _state[6], ranking_holdout = _state[7], tuning = _state[8:11],
        cursor_key = CASE WHEN EXISTS (SELECT FROM fanline.nodes WHERE expires > clock_timestamp())
            THEN cursor_key ELSE _cursor_key END;
    PERFORM fanline.fn_append_reset(0, _now_ms);
END $$;

-- As docs/api.md defines it.
CREATE FUNCTION fanline.fn_defined_feed(_reader integer, _through bigint, _limit bigint)
RETURNS TABLE (o_id bigint, o_edited_ms bigint) STABLE BY_INDEX AS $$
DECLARE
    _heard integer[] := _reader || ARRAY(
        SELECT target FROM fanline.ties AS follow WHERE actor = _reader AND kind = 0
            AND NOT EXISTS (SELECT FROM fanline.ties WHERE actor = _reader AND kind IN (2, 3) AND target = follow.target OFFSET 0)
            AND NOT EXISTS (SELECT FROM fanline.ties WHERE actor = follow.target AND kind = 2 AND target = _reader OFFSET 0));
BEGIN
    RETURN QUERY SELECT post.* FROM fanline.users, LATERAL (
        SELECT posts.id, edited_ms FROM fanline.posts
        WHERE author = ANY (ARRAY[key]) AND NOT deleted AND posts.id <= _through
            AND (author = _reader OR (visibility <> 2 AND (parent IS NULL OR parent_author = ANY (_heard))))
        ORDER BY author DESC, posts.id DESC LIMIT _limit
    ) AS post
    WHERE key = ANY (_heard) AND NOT suspended AND NOT erasing
    ORDER BY post.id DESC LIMIT _limit;
END $$;
