-- Writes to accounts: profiles, suspension and erasure.

-- Sets the fields that `_write.given` names, and returns whether any changed.
CREATE FUNCTION fanline.fn_edit_profile(_old fanline.users, _write fanline.fn_write) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _new fanline.users := _old;
BEGIN
    IF _write.given & 2 > 0 THEN _new.name := _write.name; END IF;
    IF _write.given & 4 > 0 THEN _new.avatar_url := _write.avatar_url; END IF;
    IF _write.given & 8 > 0 THEN _new.data := _write.data; END IF;
    IF _write.given & 16 > 0 THEN _new.locked := _write.flag; END IF;
    UPDATE fanline.users SET (name, avatar_url, data, locked, fields_set)
        = (_new.name, _new.avatar_url, _new.data, _new.locked, fields_set | _write.given) WHERE key = _old.key;
    RETURN _new IS DISTINCT FROM _old;
END $$;

CREATE FUNCTION fanline.fn_set_profile(_user fanline.users, _write fanline.fn_write)
RETURNS fanline.fn_event[] LANGUAGE plpgsql AS $$
DECLARE
    _events fanline.fn_event[] := '{}';
BEGIN
    _user.key := fanline.fn_intern(_user);
    IF fanline.fn_edit_profile(_user, _write) THEN _events := fanline.fn_logged('profile', _user.key); END IF;
    IF NOT _write.flag THEN _events := _events || fanline.fn_accept_all(_user.key); END IF;
    RETURN _events;
END $$;

CREATE FUNCTION fanline.fn_set_suspended(_user fanline.users, _suspended boolean)
RETURNS fanline.fn_event[] LANGUAGE plpgsql AS $$
BEGIN
    IF _user.suspended = _suspended THEN RETURN '{}'; END IF;
    _user.key := fanline.fn_intern(_user);
    UPDATE fanline.users SET suspended = _suspended WHERE key = _user.key;
    RETURN fanline.fn_logged(CASE WHEN _suspended THEN 'suspend' ELSE 'unsuspend' END, _user.key);
END $$;

CREATE FUNCTION fanline.fn_erase(_user fanline.users, _even_if_suspended boolean, _position bigint)
RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
BEGIN
    IF _user.erasing THEN RETURN fanline.fn_answer('done'); END IF;
    IF _user.suspended AND NOT _even_if_suspended THEN RETURN fanline.fn_answer('suspended'); END IF;
    -- Also for an id never seen, whose history may be imported later.
    _user.key := fanline.fn_intern(_user);
    UPDATE fanline.users
    SET erasing = true, name = NULL, avatar_url = NULL, data = NULL, locked = false, erased_ms = _position >> 21
    WHERE key = _user.key;
    RETURN fanline.fn_answer('done', fanline.fn_logged('erase', _user.key));
END $$;

-- Others' blocks and mutes of the account are theirs, and a suspension stays.
CREATE FUNCTION fanline.fn_sweep(_left bigint) RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _user integer := (SELECT key FROM fanline.users WHERE erasing AND erased_ms IS NOT NULL LIMIT 1);
    _events fanline.fn_event[] := '{}';
    _posts bigint[];
    _post bigint;
    _other integer;
    _ties record;
BEGIN
    IF _user IS NULL THEN RETURN fanline.fn_answer('done'); END IF;
    FOREACH _post IN ARRAY (SELECT * FROM fanline.fn_post_ids(ARRAY[_user], 0, 9223372036854775807, _left)) LOOP
        _events := _events || fanline.fn_remove_post(_post);
        _left := _left - 1;
    END LOOP;
    _posts := ARRAY(SELECT id FROM fanline.posts WHERE author = _user AND deleted AND fingerprint IS NOT NULL LIMIT _left);
    UPDATE fanline.posts SET fingerprint = NULL WHERE id = ANY (_posts);
    _left := _left - cardinality(_posts);
    _posts := ARRAY(SELECT post FROM fanline.idempotency_keys WHERE author = _user LIMIT _left);
    DELETE FROM fanline.idempotency_keys WHERE post = ANY (_posts);
    _left := _left - cardinality(_posts);
    FOREACH _post IN ARRAY fanline.fn_newest_likes(_user, _left) LOOP
        _events := _events || fanline.fn_remove_like(_user, _post);
        _left := _left - 1;
    END LOOP;
    FOR _ties IN
        SELECT * FROM (VALUES (1, true), (1, false), (0, true), (0, false), (2, true), (3, true)) AS own (kind, is_actor)
    LOOP
        FOREACH _other IN ARRAY fanline.fn_others(_user, _ties.kind, _ties.is_actor, -1, _left) LOOP
            _events := _events || CASE WHEN _ties.is_actor
                THEN fanline.fn_untie(_ties.kind, _user, _other) ELSE fanline.fn_untie(_ties.kind, _other, _user) END;
            _left := _left - 1;
        END LOOP;
    END LOOP;
    IF _left > 0 THEN
        UPDATE fanline.users SET erasing = false, mode = 'auto', over_threshold = false WHERE key = _user;
        _events := _events || fanline.fn_logged('erased', _user);
    END IF;
    RETURN fanline.fn_answer('swept', _events);
END $$;
