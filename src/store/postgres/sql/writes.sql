-- What every write shares. The rules are those of the SQLite store's `commit` module, and one suite
-- and one model hold both to them. Each write makes all its checks before its first change.

-- `given` has a bit for each field that an edit sets. A post is named by `post` or `post_ext`.
CREATE TYPE fanline.fn_write AS (
    op text, actor text, other text, post bigint, post_ext text, external_id text, text text,
    media text, data text, name text, avatar_url text, visibility smallint, fingerprint bigint,
    key text, given integer, flag boolean, number integer, numbers bigint[]
);

CREATE TYPE fanline.fn_rules AS (
    mode text, large_followers bigint, max_followees bigint, max_requests bigint, oldest_key bigint
);

-- The events have no positions yet.
CREATE TYPE fanline.fn_result AS (
    outcome text, holder bigint, seen fanline.fn_sighting, events fanline.fn_event[]
);

CREATE FUNCTION fanline.fn_answer(_outcome text, _events fanline.fn_event[] DEFAULT '{}')
RETURNS fanline.fn_result IMMUTABLE LANGUAGE sql AS $$
    SELECT (_outcome, NULL, NULL, _events)::fanline.fn_result
$$;

CREATE FUNCTION fanline.fn_logged(
    _kind text, _actor integer, _target integer DEFAULT NULL, _post bigint DEFAULT NULL, _parent bigint DEFAULT NULL
) RETURNS fanline.fn_event[] IMMUTABLE LANGUAGE sql AS $$
    SELECT ARRAY[(NULL, _kind, _actor, _target, _post, _parent)::fanline.fn_event]
$$;

-- As UserKey::nth.
CREATE FUNCTION fanline.fn_new_key() RETURNS integer LANGUAGE sql AS $$
    SELECT (nextval('fanline.user_numbers') * 1327217885 % 2147483648)::integer
$$;

-- Someone who has never been mentioned has no key, until something about them is stored.
CREATE FUNCTION fanline.fn_party(_id text) RETURNS fanline.users LANGUAGE plpgsql AS $$
DECLARE
    _user fanline.users;
BEGIN
    SELECT * INTO _user FROM fanline.users WHERE id = _id;
    IF NOT FOUND THEN
        SELECT _id, 'auto', 0, 0, 0, false, false, false, false
        INTO _user.id, _user.mode, _user.follower_count, _user.following_count, _user.fields_set,
            _user.locked, _user.suspended, _user.erasing, _user.over_threshold;
    END IF;
    RETURN _user;
END $$;

CREATE FUNCTION fanline.fn_intern(_user fanline.users) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    IF _user.key IS NULL THEN
        INSERT INTO fanline.users (key, id) VALUES (fanline.fn_new_key(), _user.id) RETURNING key INTO _user.key;
    END IF;
    RETURN _user.key;
END $$;
