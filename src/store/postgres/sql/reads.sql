-- Each read is one call of STABLE functions, which all see that statement's snapshot.
--
-- Plans outlive the statistics that they were made with, so the queries leave the planner one way:
-- OFFSET 0 keeps a lateral lookup from becoming a join, and `= ANY (ARRAY[x])` in place of `= x`
-- keeps a column in the order, which then only the intended index gives.

-- As codes::StateNumbers.
CREATE FUNCTION fanline.fn_state() RETURNS bigint[] STABLE BY_INDEX AS $$
BEGIN
    RETURN (SELECT ARRAY[greatest((SELECT max(position) FROM fanline.log), trimmed_through),
                         trimmed_through, last_reset, paused::integer, ranking, ranking_share, ranking_holdout] || tuning
            FROM fanline.state WHERE one);
END $$;

CREATE TYPE fanline.fn_event AS (
    position bigint, kind text, actor integer, target integer, post bigint, parent bigint
);

CREATE FUNCTION fanline.fn_log(_above bigint, _through bigint, _limit bigint)
RETURNS SETOF fanline.fn_event STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT position, kind, actor, target, post, parent FROM fanline.log
    WHERE position > _above AND position <= _through ORDER BY position LIMIT _limit;
END $$;

CREATE FUNCTION fanline.fn_log_backwards(_through bigint, _limit bigint)
RETURNS SETOF fanline.fn_event STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT position, kind, actor, target, post, parent FROM fanline.log
    WHERE position <= _through ORDER BY position DESC LIMIT _limit;
END $$;

CREATE FUNCTION fanline.fn_user_key(_id text) RETURNS integer STABLE BY_INDEX AS $$
BEGIN
    RETURN (SELECT key FROM fanline.users WHERE id = _id);
END $$;

CREATE FUNCTION fanline.fn_names(_users integer[], _posts bigint[])
RETURNS TABLE (o_user integer, o_post bigint, o_name text) STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT key, NULL::bigint, id FROM fanline.users WHERE key = ANY (_users)
    UNION ALL SELECT NULL, id, (SELECT external_id FROM fanline.posts WHERE id = asked.id)
    FROM unnest(_posts) AS asked (id);
END $$;

CREATE FUNCTION fanline.fn_find_posts(_external_ids text[]) RETURNS SETOF bigint STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT (SELECT id FROM fanline.posts WHERE external_id = asked.id)
    FROM unnest(_external_ids) WITH ORDINALITY AS asked (id, place) ORDER BY place;
END $$;

CREATE TYPE fanline.fn_post AS (
    id bigint, author integer, external_id text, text text, media text, data text,
    visibility smallint, edited_ms bigint, like_count bigint, reply_count bigint,
    parent bigint, parent_author integer, parent_author_id text
);

-- Those that are not deleted, in any order.
CREATE FUNCTION fanline.fn_posts(_ids bigint[]) RETURNS SETOF fanline.fn_post STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT post.id, author, external_id, text, media, data, visibility, edited_ms,
        like_count, reply_count, parent, parent_author,
        CASE WHEN parent IS NOT NULL THEN (SELECT id FROM fanline.users WHERE key = parent_author) END
    FROM unnest(_ids) AS asked (id),
        LATERAL (SELECT * FROM fanline.posts WHERE id = asked.id OFFSET 0) AS post
    WHERE NOT deleted;
END $$;

-- A bit for each kind of tie from the viewer, the same four from the user, and one for being the same.
CREATE FUNCTION fanline.fn_ties(_viewer integer, _user integer) RETURNS integer STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF _viewer IS NULL OR _user IS NULL THEN RETURN 0; END IF;
    IF _viewer = _user THEN RETURN 256; END IF;
    RETURN (SELECT coalesce(sum(bit), 0) FROM (
        SELECT 1 << kind FROM fanline.ties WHERE actor = _viewer AND kind IN (0, 1, 2, 3) AND target = _user
        UNION ALL
        SELECT 16 << kind FROM fanline.ties WHERE actor = _user AND kind IN (0, 2) AND target = _viewer
    ) AS bits (bit));
END $$;

CREATE TYPE fanline.fn_account AS (
    id text, name text, avatar_url text, locked boolean, suspended boolean, erasing boolean
);

CREATE FUNCTION fanline.fn_accounts(_keys integer[]) RETURNS SETOF fanline.fn_account STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT id, name, avatar_url, locked, suspended, erasing
    FROM unnest(_keys) WITH ORDINALITY AS asked (key, place),
        LATERAL (SELECT * FROM fanline.users WHERE key = asked.key OFFSET 0) AS users
    ORDER BY place;
END $$;

CREATE TYPE fanline.fn_sighting AS (
    post fanline.fn_post, author fanline.fn_account, to_author integer, to_answered integer, liked boolean
);

CREATE FUNCTION fanline.fn_sightings(_viewer integer, _ids bigint[])
RETURNS SETOF fanline.fn_sighting STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT post,
        (SELECT (id, name, avatar_url, locked, suspended, erasing)::fanline.fn_account
         FROM fanline.users WHERE key = post.author),
        fanline.fn_ties(_viewer, post.author), fanline.fn_ties(_viewer, post.parent_author),
        EXISTS (SELECT FROM fanline.likes WHERE actor = _viewer AND likes.post = post.id OFFSET 0)
    FROM fanline.fn_posts(_ids) AS post;
END $$;

CREATE FUNCTION fanline.fn_reply_ids(_parent bigint, _above bigint, _through bigint, _limit bigint)
RETURNS bigint[] STABLE BY_INDEX AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM fanline.posts
        WHERE parent = ANY (ARRAY[_parent]) AND parent IS NOT NULL AND NOT deleted
            AND id > _above AND id <= _through
        ORDER BY parent, id LIMIT _limit);
END $$;

CREATE FUNCTION fanline.fn_liked(_users integer[], _posts bigint[]) RETURNS SETOF boolean STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT EXISTS (SELECT FROM fanline.likes WHERE actor = asked.actor AND post = asked.post OFFSET 0)
    FROM unnest(_users, _posts) WITH ORDINALITY AS asked (actor, post, place) ORDER BY place;
END $$;

CREATE FUNCTION fanline.fn_post_ids(_authors integer[], _above bigint, _through bigint, _limit bigint)
RETURNS SETOF bigint[] STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT ARRAY(SELECT id FROM fanline.posts
        WHERE author = ANY (ARRAY[asked.key]) AND NOT deleted AND id > _above AND id <= _through
        ORDER BY author DESC, id DESC LIMIT _limit)
    FROM unnest(_authors) WITH ORDINALITY AS asked (key, place) ORDER BY place;
END $$;

-- Those at the other end of a user's ties, in key order. A null limit is none.
CREATE FUNCTION fanline.fn_others(_user integer, _kind integer, _is_actor boolean, _after integer, _limit bigint)
RETURNS integer[] STABLE BY_INDEX AS $$
BEGIN
    IF _is_actor THEN
        RETURN ARRAY(SELECT target FROM fanline.ties
            WHERE actor = ANY (ARRAY[_user]) AND kind = _kind AND target > _after
            ORDER BY actor, target LIMIT _limit);
    END IF;
    RETURN ARRAY(SELECT actor FROM fanline.ties
        WHERE target = ANY (ARRAY[_user]) AND kind = _kind AND actor > _after
        ORDER BY target, actor LIMIT _limit);
END $$;

CREATE FUNCTION fanline.fn_newest_likes(_user integer, _limit bigint) RETURNS bigint[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT post FROM fanline.likes WHERE actor = _user ORDER BY post DESC LIMIT _limit);
END $$;

CREATE FUNCTION fanline.fn_readers(_keys integer[], _likes bigint, _blocks bigint)
RETURNS TABLE (followees integer[], muted integer[], blocked integer[], likes bigint[]) STABLE BY_INDEX AS $$
DECLARE
    _key integer;
BEGIN
    FOREACH _key IN ARRAY _keys LOOP
        followees := fanline.fn_others(_key, 0, true, -1, NULL);
        blocked := fanline.fn_others(_key, 2, true, -1, _blocks) || fanline.fn_others(_key, 2, false, -1, _blocks);
        likes := fanline.fn_newest_likes(_key, _likes);
        muted := NULL;
        IF fanline.fn_others(_key, 3, true, -1, 1) <> '{}' THEN
            muted := ARRAY(SELECT followee FROM unnest(followees) AS followee WHERE EXISTS (
                SELECT FROM fanline.ties WHERE actor = _key AND kind = 3 AND target = followee OFFSET 0));
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- `o_place` counts the readers from 1. A post without a fingerprint is one whose author has been erased.
CREATE FUNCTION fanline.fn_signals(_readers integer[], _limit bigint)
RETURNS TABLE (o_place bigint, o_post bigint, o_is_reply boolean, o_unix_ms bigint, o_author integer)
STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT place, signal.*,
        (SELECT CASE WHEN fingerprint IS NOT NULL THEN author END FROM fanline.posts WHERE id = signal.post)
    FROM unnest(_readers) WITH ORDINALITY AS asked (key, place), LATERAL (
        (SELECT post, false, coalesce(liked_ms, post >> 21) FROM fanline.likes
         WHERE actor = asked.key ORDER BY post DESC LIMIT _limit)
        UNION ALL
        (SELECT parent, true, id >> 21 FROM fanline.posts
         WHERE author = ANY (ARRAY[asked.key]) AND parent IS NOT NULL AND NOT deleted
         ORDER BY author DESC, parent DESC, id DESC LIMIT _limit)
    ) AS signal;
END $$;

CREATE FUNCTION fanline.fn_followers(_authors integer[], _after integer, _limit bigint)
RETURNS SETOF integer[] STABLE BY_INDEX AS $$
DECLARE
    _author integer;
    _list integer[];
BEGIN
    FOREACH _author IN ARRAY _authors LOOP
        EXIT WHEN _limit = 0;
        _list := fanline.fn_others(_author, 0, false, _after, _limit);
        RETURN NEXT _list;
        _limit := _limit - cardinality(_list);
        _after := -1;
    END LOOP;
END $$;

CREATE FUNCTION fanline.fn_last_pulled(_limit bigint)
RETURNS TABLE (o_author integer, o_post bigint) STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT key, last_pulled FROM fanline.users
    WHERE last_pulled IS NOT NULL ORDER BY last_pulled DESC LIMIT _limit;
END $$;

CREATE TYPE fanline.fn_profile AS (
    id text, name text, avatar_url text, locked boolean, suspended boolean, erasing boolean,
    key integer, data text, follower_count bigint, following_count bigint, post_count bigint, ties integer
);

CREATE FUNCTION fanline.fn_profiles(_keys integer[], _viewer integer)
RETURNS SETOF fanline.fn_profile STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT id, name, avatar_url, locked, suspended, erasing, users.key, data,
        follower_count, following_count,
        post_count + (SELECT count(*) FROM fanline.posts WHERE author = users.key AND NOT deleted AND posts.id > counted_through),
        fanline.fn_ties(_viewer, users.key)
    FROM unnest(_keys) WITH ORDINALITY AS asked (key, place),
        LATERAL (SELECT * FROM fanline.users WHERE key = asked.key OFFSET 0) AS users
    ORDER BY place;
END $$;

CREATE FUNCTION fanline.fn_figures(_keys integer[], _above bigint)
RETURNS TABLE (o_key integer, o_id text, o_mode text, o_over boolean, o_followers bigint, o_posts bigint)
STABLE BY_INDEX AS $$
BEGIN
    RETURN QUERY SELECT users.key, id, mode, over_threshold, follower_count,
        (SELECT count(*) FROM fanline.posts WHERE author = users.key AND NOT deleted AND posts.id > _above)
    FROM unnest(_keys) WITH ORDINALITY AS asked (key, place),
        LATERAL (SELECT * FROM fanline.users WHERE key = asked.key OFFSET 0) AS users
    ORDER BY place;
END $$;

CREATE FUNCTION fanline.fn_followed(_after integer, _limit bigint) RETURNS integer[] STABLE BY_INDEX AS $$
BEGIN
    RETURN ARRAY(SELECT key FROM fanline.users
        WHERE key > _after AND (follower_count > 0 OR over_threshold) ORDER BY key LIMIT _limit);
END $$;

CREATE FUNCTION fanline.fn_count_pulled() RETURNS bigint STABLE BY_INDEX AS $$
BEGIN
    RETURN (SELECT count(*) FROM fanline.users WHERE mode = 'pull' OR (mode = 'auto' AND over_threshold));
END $$;
