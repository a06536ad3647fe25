-- Writes to follows (kind 0), requests (1), blocks (2) and mutes (3).

CREATE FUNCTION fanline.fn_count_follow(_from integer, _to integer, _add integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE fanline.users SET following_count = following_count + _add WHERE key = _from;
    UPDATE fanline.users SET follower_count = follower_count + _add WHERE key = _to;
END $$;

CREATE FUNCTION fanline.fn_tie_name(_kind integer) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT (ARRAY['follow', 'request', 'block', 'mute'])[_kind + 1]
$$;

CREATE FUNCTION fanline.fn_tie(_kind integer, _from integer, _to integer) RETURNS fanline.fn_event[] LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fanline.ties (actor, kind, target) VALUES (_from, _kind, _to) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN RETURN '{}'; END IF;
    IF _kind = 0 THEN PERFORM fanline.fn_count_follow(_from, _to, 1); END IF;
    RETURN fanline.fn_logged(fanline.fn_tie_name(_kind), _from, _to);
END $$;

CREATE FUNCTION fanline.fn_untie(_kind integer, _from integer, _to integer) RETURNS fanline.fn_event[] LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM fanline.ties WHERE actor = _from AND kind = _kind AND target = _to;
    IF NOT FOUND THEN RETURN '{}'; END IF;
    IF _kind = 0 THEN PERFORM fanline.fn_count_follow(_from, _to, -1); END IF;
    RETURN fanline.fn_logged('un' || fanline.fn_tie_name(_kind), _from, _to);
END $$;

CREATE FUNCTION fanline.fn_end_follow(_from integer, _to integer) RETURNS fanline.fn_event[] LANGUAGE sql AS $$
    SELECT fanline.fn_untie(0, _from, _to) || fanline.fn_untie(1, _from, _to)
$$;

CREATE FUNCTION fanline.fn_end_by_block(_one integer, _other integer) RETURNS fanline.fn_event[] LANGUAGE sql AS $$
    SELECT fanline.fn_untie(0, _one, _other) || fanline.fn_untie(0, _other, _one)
        || fanline.fn_untie(1, _one, _other) || fanline.fn_untie(1, _other, _one)
$$;

CREATE FUNCTION fanline.fn_follow(_user fanline.users, _other fanline.users, _rules fanline.fn_rules)
RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _ties integer := fanline.fn_ties(_user.key, _other.key);
BEGIN
    IF _user.id = _other.id THEN RETURN fanline.fn_answer('self_follow'); END IF;
    IF _other.erasing THEN RETURN fanline.fn_answer('followee_erasing'); END IF;
    IF _ties & 1 > 0 THEN RETURN fanline.fn_answer('done'); END IF;
    IF _ties & 2 > 0 THEN RETURN fanline.fn_answer('requested'); END IF;
    IF _ties & (4 | 64) > 0 THEN RETURN fanline.fn_answer('blocked'); END IF;
    IF _user.following_count + cardinality(fanline.fn_others(_user.key, 1, true, -1, NULL)) >= _rules.max_followees THEN
        RETURN fanline.fn_answer('too_many_followees');
    END IF;
    IF _other.locked AND cardinality(fanline.fn_others(_other.key, 1, false, -1, NULL)) >= _rules.max_requests THEN
        RETURN fanline.fn_answer('too_many_requests');
    END IF;

    _user.key := fanline.fn_intern(_user);
    _other.key := fanline.fn_intern(_other);
    RETURN fanline.fn_answer(CASE WHEN _other.locked THEN 'requested' ELSE 'done' END,
        fanline.fn_tie(_other.locked::integer, _user.key, _other.key));
END $$;

CREATE FUNCTION fanline.fn_accept(_user integer, _follower fanline.users) RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
BEGIN
    IF _follower.erasing OR fanline.fn_ties(_follower.key, _user) & 2 = 0 THEN
        RETURN fanline.fn_answer('no_such_request');
    END IF;
    RETURN fanline.fn_answer('done', fanline.fn_untie(1, _follower.key, _user) || fanline.fn_tie(0, _follower.key, _user));
END $$;

-- As a set, because each update of one row in a transaction makes the next slower.
CREATE FUNCTION fanline.fn_accept_all(_user integer) RETURNS fanline.fn_event[] LANGUAGE plpgsql AS $$
DECLARE
    _followers integer[] := fanline.fn_others(_user, 1, false, -1, NULL);
BEGIN
    IF _followers = '{}' THEN RETURN '{}'; END IF;
    UPDATE fanline.ties SET kind = 0 WHERE target = _user AND kind = 1;
    UPDATE fanline.users SET following_count = following_count + 1 WHERE key = ANY (_followers);
    UPDATE fanline.users SET follower_count = follower_count + cardinality(_followers) WHERE key = _user;
    RETURN ARRAY(SELECT (NULL, kind, follower, _user, NULL, NULL)::fanline.fn_event
        FROM unnest(_followers) AS follower, (VALUES (1, 'unrequest'), (2, 'follow')) AS steps (step, kind)
        ORDER BY follower, step);
END $$;

-- Blocks or mutes.
CREATE FUNCTION fanline.fn_shun(_kind integer, _user fanline.users, _other fanline.users)
RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _ended fanline.fn_event[] := '{}';
BEGIN
    IF _user.id = _other.id THEN RETURN fanline.fn_answer('self_block'); END IF;
    _user.key := fanline.fn_intern(_user);
    _other.key := fanline.fn_intern(_other);
    IF _kind = 2 THEN _ended := fanline.fn_end_by_block(_user.key, _other.key); END IF;
    RETURN fanline.fn_answer('done', _ended || fanline.fn_tie(_kind, _user.key, _other.key));
END $$;
