-- Each step adds the planned rows above `_after`, up to `_through`, under the write lock. It checks
-- them again for what live writes may have changed.

-- `newest` is null if nothing changed, and else at least the largest post id that was added.
CREATE TYPE fanline.fn_step AS (
    rows bigint, added bigint, moot bigint, of_erased_users bigint, stay_open bigint[], newest bigint
);

CREATE FUNCTION fanline.fn_import_users(_after bigint, _through bigint) RETURNS fanline.fn_step LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fanline.users (key, id) SELECT fanline.fn_new_key(), id FROM fanline.import_users_plan
    WHERE n > _after AND n <= _through ON CONFLICT (id) DO NOTHING;
    RETURN (0, 0, 0, 0, '{}', NULL)::fanline.fn_step;
END $$;

CREATE FUNCTION fanline.fn_import_profiles(_after bigint, _through bigint) RETURNS fanline.fn_step LANGUAGE plpgsql AS $$
DECLARE
    _step fanline.fn_step := (0, 0, 0, 0, '{}', NULL);
    _row record;
    _user fanline.users;
    _write fanline.fn_write;
BEGIN
    FOR _row IN SELECT * FROM fanline.import_profiles WHERE n > _after AND n <= _through ORDER BY n LOOP
        _user := fanline.fn_party(_row.actor);
        _step.rows := _step.rows + 1;
        IF _user.erased_ms IS NOT NULL THEN
            _step.of_erased_users := _step.of_erased_users + 1;
            CONTINUE;
        END IF;
        SELECT _row.given & ~_user.fields_set, _row.name, _row.avatar_url, _row.data, _row.locked
        INTO _write.given, _write.name, _write.avatar_url, _write.data, _write.flag;
        IF _write.given > 0 THEN
            PERFORM fanline.fn_edit_profile(_user, _write);
            _step.added := _step.added + 1;
            _step.newest := 0;
        END IF;
        IF _row.locked AND _write.given & 16 = 0 AND NOT _user.locked THEN
            _step.stay_open := _step.stay_open || _row.line;
        END IF;
    END LOOP;
    RETURN _step;
END $$;

CREATE FUNCTION fanline.fn_was_erased(_user integer) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT erased_ms IS NOT NULL FROM fanline.users WHERE key = _user);
END $$;

CREATE FUNCTION fanline.fn_import_ties(_after bigint, _through bigint) RETURNS fanline.fn_step LANGUAGE plpgsql AS $$
DECLARE
    _has_erased boolean := EXISTS (SELECT FROM fanline.users WHERE erased_ms IS NOT NULL);
    _step fanline.fn_step;
    _row record;
BEGIN
    -- Follows, as a set.
    WITH judged AS MATERIALIZED (
        SELECT actor, target, copies,
            _has_erased AND (fanline.fn_was_erased(actor) OR fanline.fn_was_erased(target)) AS is_erased,
            ARRAY(SELECT kind FROM fanline.ties WHERE actor = plan.actor AND kind IN (1, 2) AND target = plan.target
                  UNION ALL
                  SELECT kind FROM fanline.ties WHERE actor = plan.target AND kind = 2 AND target = plan.actor) AS held
        FROM fanline.import_ties_plan AS plan WHERE n > _after AND n <= _through AND kind = 0
    ), added AS (
        INSERT INTO fanline.ties (actor, kind, target) SELECT actor, 0, target FROM judged
        WHERE NOT is_erased AND 2 <> ALL (held) ON CONFLICT DO NOTHING RETURNING actor, target
    ), counted AS (
        UPDATE fanline.users
        SET following_count = following_count + sums.following, follower_count = follower_count + sums.followers
        FROM (SELECT ends.key, sum(following) AS following, sum(1 - following) AS followers
              FROM added, LATERAL (VALUES (actor, 1), (target, 0)) AS ends (key, following) GROUP BY 1) AS sums
        WHERE users.key = sums.key
    ), fulfilled AS (
        DELETE FROM fanline.ties USING judged
        WHERE NOT is_erased AND 1 = ANY (held) AND (ties.actor, kind, ties.target) = (judged.actor, 1, judged.target)
    )
    SELECT coalesce(sum(copies), 0), (SELECT count(*) FROM added), count(*) FILTER (WHERE NOT is_erased AND 2 = ANY (held)),
        coalesce(sum(copies) FILTER (WHERE is_erased), 0), '{}'
    INTO _step.rows, _step.added, _step.moot, _step.of_erased_users, _step.stay_open FROM judged;

    FOR _row IN SELECT * FROM fanline.import_ties_plan WHERE n > _after AND n <= _through AND kind > 0 ORDER BY n LOOP
        _step.rows := _step.rows + _row.copies;
        IF _has_erased AND fanline.fn_was_erased(_row.actor) THEN
            _step.of_erased_users := _step.of_erased_users + _row.copies;
        ELSIF fanline.fn_tie(_row.kind, _row.actor, _row.target) <> '{}' THEN
            _step.added := _step.added + 1;
            IF _row.kind = 2 THEN PERFORM fanline.fn_end_by_block(_row.actor, _row.target); END IF;
        END IF;
    END LOOP;
    IF _step.added > 0 THEN _step.newest := 0; END IF;
    RETURN _step;
END $$;

CREATE FUNCTION fanline.fn_import_likes(_after bigint, _through bigint) RETURNS fanline.fn_step LANGUAGE plpgsql AS $$
DECLARE
    _step fanline.fn_step;
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT actor, post, copies, (SELECT deleted FROM fanline.posts WHERE id = post) AS is_moot,
            (SELECT erased_ms IS NOT NULL FROM fanline.users WHERE key = actor) AS is_erased
        FROM fanline.import_likes_plan WHERE n > _after AND n <= _through
    ), added AS (
        INSERT INTO fanline.likes (actor, post) SELECT actor, post FROM judged WHERE NOT is_moot AND NOT is_erased
        ON CONFLICT DO NOTHING RETURNING post
    ), counted AS (
        UPDATE fanline.posts SET like_count = like_count + sums.likes
        FROM (SELECT post, count(*) AS likes FROM added GROUP BY post) AS sums WHERE id = sums.post
    )
    SELECT coalesce(sum(copies), 0), (SELECT count(*) FROM added), coalesce(sum(copies) FILTER (WHERE is_moot), 0),
        coalesce(sum(copies) FILTER (WHERE is_erased AND NOT is_moot), 0), '{}', (SELECT 0 FROM added LIMIT 1)
    INTO _step FROM judged;
    RETURN _step;
END $$;

-- A post of an erased author leaves its external id behind, since others' replies and likes name it.
CREATE FUNCTION fanline.fn_import_posts(_after bigint, _through bigint) RETURNS fanline.fn_step LANGUAGE plpgsql AS $$
DECLARE
    _step fanline.fn_step;
    _replies bigint[];
    _parents text[];
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT plan.id, plan.author, fingerprint, visibility, external_id, parent, text, media, data,
            plan.id IS NULL OR (SELECT coalesce(created_ms <= erased_ms, false) FROM fanline.users WHERE key = plan.author)
                AS is_erased
        FROM fanline.import_posts_plan AS plan,
            LATERAL (SELECT * FROM fanline.import_posts WHERE n = plan.staged OFFSET 0) AS staged
        WHERE plan.n > _after AND plan.n <= _through
    ), added AS (
        INSERT INTO fanline.posts (id, author, external_id, deleted, visibility, fingerprint, text, media, data)
        SELECT id, author, external_id, false, visibility, fingerprint, text, media, data FROM judged WHERE NOT is_erased
        UNION ALL
        SELECT id, author, external_id, true, 2, NULL, NULL, NULL, NULL FROM judged WHERE is_erased AND external_id IS NOT NULL
        ON CONFLICT (external_id) WHERE external_id IS NOT NULL DO NOTHING RETURNING id, author, deleted
    ), counted AS (
        -- As fn_settle_count, which would not see the new rows yet.
        UPDATE fanline.users SET (post_count, counted_through) = (
            SELECT post_count + sums.posts + count(*), greatest(max(posts.id), sums.newest, counted_through)
            FROM fanline.posts WHERE author = key AND NOT deleted AND posts.id > counted_through)
        FROM (SELECT author AS writer, count(*) AS posts, max(id) AS newest FROM added WHERE NOT deleted GROUP BY 1) AS sums
        WHERE key = sums.writer
    )
    SELECT count(*), (SELECT count(*) FROM added WHERE NOT deleted), 0, count(*) FILTER (WHERE is_erased), '{}',
        (SELECT max(id) FROM added), array_agg(id) FILTER (WHERE parent IS NOT NULL AND NOT is_erased),
        array_agg(parent) FILTER (WHERE parent IS NOT NULL AND NOT is_erased)
    INTO _step.rows, _step.added, _step.moot, _step.of_erased_users, _step.stay_open, _step.newest, _replies, _parents
    FROM judged;

    WITH linked AS (
        UPDATE fanline.posts SET parent = answered.id, parent_author = answered.author
        FROM unnest(_replies, _parents) AS links (reply, name),
            LATERAL (SELECT id, author FROM fanline.posts WHERE external_id = links.name OFFSET 0) AS answered
        WHERE posts.id = links.reply RETURNING parent
    )
    SELECT array_agg(parent) INTO _replies FROM linked;
    UPDATE fanline.posts SET reply_count = reply_count + sums.replies
    FROM (SELECT answered, count(*) AS replies FROM unnest(_replies) AS answered GROUP BY 1) AS sums WHERE id = sums.answered;
    RETURN _step;
END $$;

-- Every step that changes what a read may see ends with a reset. So feeds equal what is stored at
-- all times, wherever the import stops.
CREATE FUNCTION fanline.fn_import_step(_run bigint, _part text, _after bigint, _through bigint, _now_ms bigint)
RETURNS fanline.fn_step LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET enable_mergejoin = off
    SET enable_hashjoin = off SET max_parallel_workers_per_gather = 0 SET work_mem = '64MB' AS $$
DECLARE
    _step fanline.fn_step;
BEGIN
    IF _run <> (SELECT id FROM fanline.import_run) THEN RAISE 'another import has taken over'; END IF;
    PERFORM fanline.fn_lock();
    _step := CASE _part
        WHEN 'users' THEN fanline.fn_import_users(_after, _through)
        WHEN 'profiles' THEN fanline.fn_import_profiles(_after, _through)
        WHEN 'ties' THEN fanline.fn_import_ties(_after, _through)
        WHEN 'likes' THEN fanline.fn_import_likes(_after, _through)
        WHEN 'posts' THEN fanline.fn_import_posts(_after, _through)
    END;
    IF _step.newest IS NOT NULL THEN PERFORM fanline.fn_append_reset(_step.newest, _now_ms); END IF;
    RETURN _step;
END $$;
