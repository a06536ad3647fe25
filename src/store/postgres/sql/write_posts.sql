-- Writes to posts and their likes. Posts' counts follow from the events, when the batch ends.

CREATE FUNCTION fanline.fn_named_post(_write fanline.fn_write) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(_write.post, (SELECT id FROM fanline.posts WHERE external_id = _write.post_ext));
END $$;

-- As Facts::is_visible, with the bits of fn_ties.
CREATE FUNCTION fanline.fn_is_visible(_seen fanline.fn_sighting) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
    SELECT NOT (_seen.author).suspended AND NOT (_seen.author).erasing AND CASE
        WHEN _seen.to_author & 256 > 0 THEN true
        WHEN _seen.to_author & (4 | 64) > 0 THEN false
        WHEN _seen.to_author & 1 > 0 THEN (_seen.post).visibility IN (0, 1)
        ELSE (_seen.post).visibility = 0 AND NOT (_seen.author).locked
    END
$$;

-- All null for a post that the user may not see.
CREATE FUNCTION fanline.fn_visible(_user integer, _write fanline.fn_write) RETURNS fanline.fn_sighting
LANGUAGE plpgsql AS $$
DECLARE
    _id bigint := fanline.fn_named_post(_write);
BEGIN
    RETURN (SELECT seen FROM fanline.fn_sightings(_user, ARRAY[_id]) AS seen WHERE fanline.fn_is_visible(seen));
END $$;

-- The answer to a retry. Its outcome is null if the key is not in use.
CREATE FUNCTION fanline.fn_replay(_author integer, _write fanline.fn_write, _oldest bigint)
RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _key fanline.idempotency_keys;
    _seen fanline.fn_sighting;
BEGIN
    SELECT * INTO _key FROM fanline.idempotency_keys WHERE author = _author AND key = _write.key;
    IF NOT FOUND OR _key.post < _oldest THEN RETURN fanline.fn_answer(NULL); END IF;
    IF (SELECT (fingerprint, external_id, _key.visibility)
            IS DISTINCT FROM (_write.fingerprint, _write.external_id, _write.visibility)
        FROM fanline.posts WHERE id = _key.post)
    THEN
        RETURN fanline.fn_answer('key_reused');
    END IF;
    SELECT * INTO _seen FROM fanline.fn_sightings(_author, ARRAY[_key.post]);
    IF NOT FOUND THEN RETURN fanline.fn_answer('key_of_deleted_post'); END IF;
    RETURN ('posted', NULL, _seen, '{}')::fanline.fn_result;
END $$;

-- As Policy::route.
CREATE FUNCTION fanline.fn_route(_author fanline.users, _rules fanline.fn_rules) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE
        WHEN _rules.mode = 'pull' OR _rules.mode = 'hybrid'
            AND (_author.mode = 'pull' OR _author.mode = 'auto' AND _author.over_threshold) THEN 'post_pulled'
        WHEN _author.follower_count >= _rules.large_followers THEN 'post_large'
        ELSE 'post_small'
    END
$$;

-- Updating the author's row with every post would cost a fifth of a commit. So the row counts the
-- posts up to counted_through, a read adds the few that came later, and now and then this catches up.
CREATE FUNCTION fanline.fn_settle_count(_author integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE fanline.users SET (post_count, counted_through) = (
        SELECT post_count + count(*), coalesce(max(posts.id), counted_through) FROM fanline.posts
        WHERE author = _author AND NOT deleted AND posts.id > counted_through
    ) WHERE key = _author;
END $$;

CREATE FUNCTION fanline.fn_publish(_user fanline.users, _write fanline.fn_write, _id bigint, _rules fanline.fn_rules)
RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _result fanline.fn_result;
    _answered fanline.fn_sighting;
    _post fanline.fn_post;
    _route text := fanline.fn_route(_user, _rules);
BEGIN
    IF _write.key IS NOT NULL THEN
        _result := fanline.fn_replay(_user.key, _write, _rules.oldest_key);
        IF _result.outcome IS NOT NULL THEN RETURN _result; END IF;
    END IF;
    IF _write.external_id IS NOT NULL THEN
        SELECT 'external_id_in_use', id INTO _result.outcome, _result.holder
        FROM fanline.posts WHERE external_id = _write.external_id;
        IF FOUND THEN RETURN _result; END IF;
    END IF;
    IF _write.post IS NOT NULL OR _write.post_ext IS NOT NULL THEN
        _answered := fanline.fn_visible(_user.key, _write);
        IF _answered.to_author IS NULL THEN RETURN fanline.fn_answer('no_such_parent'); END IF;
    END IF;

    _post := (_id, coalesce(_user.key, fanline.fn_intern(_user)), _write.external_id, _write.text, _write.media,
        _write.data, _write.visibility, NULL, 0, 0,
        (_answered.post).id, (_answered.post).author, (_answered.author).id)::fanline.fn_post;
    INSERT INTO fanline.posts (id, author, visibility, parent, parent_author, fingerprint, external_id, text, media, data)
    VALUES (_id, _post.author, _post.visibility, _post.parent, _post.parent_author, _write.fingerprint,
        _post.external_id, _post.text, _post.media, _post.data);
    IF _id % 17 = 0 THEN PERFORM fanline.fn_settle_count(_post.author); END IF;
    IF _route = 'post_pulled' THEN
        UPDATE fanline.users SET last_pulled = _id WHERE key = _post.author;
    END IF;
    IF _write.key IS NOT NULL THEN
        INSERT INTO fanline.idempotency_keys (post, author, visibility, key)
        VALUES (_id, _post.author, _post.visibility, _write.key)
        ON CONFLICT (author, key) DO UPDATE SET post = excluded.post, visibility = excluded.visibility;
    END IF;
    RETURN ('posted', NULL,
        (_post, (_user.id, _user.name, _user.avatar_url, _user.locked, false, false), 256, _answered.to_author, false),
        fanline.fn_logged(_route, _post.author, _post.parent_author, NULL, _post.parent))::fanline.fn_result;
END $$;

CREATE FUNCTION fanline.fn_edit(_user integer, _write fanline.fn_write, _position bigint)
RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _seen fanline.fn_sighting := fanline.fn_visible(_user, _write);
    _post fanline.fn_post := _seen.post;
    _kind text := CASE WHEN _write.visibility = 2 AND _post.visibility <> 2 THEN 'edit_hiding' ELSE 'edit' END;
BEGIN
    IF _post.id IS NULL THEN RETURN fanline.fn_answer('no_such_post'); END IF;
    IF _post.author IS DISTINCT FROM _user THEN RETURN fanline.fn_answer('not_author'); END IF;
    IF _write.given & 1 > 0 THEN _post.text := _write.text; END IF;
    IF _write.given & 2 > 0 THEN _post.media := _write.media; END IF;
    IF _write.given & 4 > 0 THEN _post.data := _write.data; END IF;
    _post.visibility := coalesce(_write.visibility, _post.visibility);
    -- The class is Unicode's White_Space. A stored post may be blank already, and can still be hidden.
    IF coalesce(_post.media, _post.data, _post.external_id) IS NULL
        AND coalesce(_post.text, '') ~ '^[\u0009-\u000d \u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*$'
        AND (_post.text, _post.media, _post.data) IS DISTINCT FROM ((_seen.post).text, (_seen.post).media, (_seen.post).data)
    THEN
        RETURN fanline.fn_answer('empty_post');
    END IF;
    IF _post IS NOT DISTINCT FROM _seen.post THEN
        RETURN ('posted', NULL, _seen, '{}')::fanline.fn_result;
    END IF;

    _post.edited_ms := _position >> 21;
    _seen.post := _post;
    UPDATE fanline.posts SET (text, media, data, visibility, edited_ms)
        = (_post.text, _post.media, _post.data, _post.visibility, _post.edited_ms) WHERE id = _post.id;
    RETURN ('posted', NULL, _seen,
        fanline.fn_logged(_kind, _user, _post.parent_author, _post.id, _post.parent))::fanline.fn_result;
END $$;

CREATE FUNCTION fanline.fn_remove_post(_id bigint) RETURNS fanline.fn_event[] LANGUAGE plpgsql AS $$
DECLARE
    _post fanline.posts;
BEGIN
    SELECT * INTO _post FROM fanline.posts WHERE id = _id;
    IF NOT FOUND OR _post.deleted THEN RETURN '{}'; END IF;
    UPDATE fanline.posts SET deleted = true, text = NULL, media = NULL, data = NULL WHERE id = _id;
    UPDATE fanline.users SET post_count = post_count - 1 WHERE key = _post.author AND counted_through >= _id;
    RETURN fanline.fn_logged(CASE _post.visibility WHEN 2 THEN 'delete_private' ELSE 'delete' END,
        _post.author, _post.parent_author, _id, _post.parent);
END $$;

CREATE FUNCTION fanline.fn_delete(_user integer, _write fanline.fn_write) RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _post fanline.fn_post := (fanline.fn_visible(_user, _write)).post;
BEGIN
    IF _post.id IS NULL THEN RETURN fanline.fn_answer('done'); END IF;
    IF _post.author IS DISTINCT FROM _user THEN RETURN fanline.fn_answer('not_author'); END IF;
    RETURN fanline.fn_answer('done', fanline.fn_remove_post(_post.id));
END $$;

CREATE FUNCTION fanline.fn_like(_user fanline.users, _write fanline.fn_write, _position bigint)
RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _seen fanline.fn_sighting := fanline.fn_visible(_user.key, _write);
BEGIN
    IF _seen.liked IS NULL THEN RETURN fanline.fn_answer('no_such_post'); END IF;
    IF _seen.liked THEN RETURN fanline.fn_answer('done'); END IF;
    _user.key := fanline.fn_intern(_user);
    INSERT INTO fanline.likes (actor, post, liked_ms) VALUES (_user.key, (_seen.post).id, _position >> 21);
    RETURN fanline.fn_answer('done', fanline.fn_logged('like', _user.key, (_seen.post).author, (_seen.post).id));
END $$;

-- A like can be taken back from a post that is no longer visible.
CREATE FUNCTION fanline.fn_remove_like(_user integer, _post bigint) RETURNS fanline.fn_event[] LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM fanline.likes WHERE actor = _user AND post = _post;
    IF NOT FOUND THEN RETURN '{}'; END IF;
    RETURN fanline.fn_logged('unlike', _user, (SELECT author FROM fanline.posts WHERE id = _post), _post);
END $$;
