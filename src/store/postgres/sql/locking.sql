-- The write lock, positions, and the nodes' leases. Advisory locks are keyed by 'Fanl' and the oid
-- of a table, so they meet neither the application's nor those of another schema.

-- At any other level, a commit would see the tables as they were before its wait for the lock.
CREATE FUNCTION fanline.fn_check_isolation() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'Fanline needs: ALTER ROLE % SET default_transaction_isolation = ''read committed''',
            quote_ident(session_user);
    END IF;
END $$;

CREATE FUNCTION fanline.fn_lock() RETURNS void LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
    PERFORM fanline.fn_check_isolation();
    -- The commit must reach the disk, and any synchronous standby, whatever the role prefers.
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    -- A warning is the only sign that someone has cancelled the wait for the standby.
    IF current_setting('client_min_messages') = 'error' THEN
        SET LOCAL client_min_messages = warning;
    END IF;
    PERFORM pg_advisory_xact_lock(x'46616e6c'::integer, 'fanline.log'::regclass::integer);
END $$;

-- The session that holds the write lock, if any, and what it waits for.
CREATE FUNCTION fanline.fn_lock_holder()
RETURNS TABLE (o_pid integer, o_wait_type text, o_wait text, o_since timestamptz) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT pid, wait_event_type, wait_event, state_change
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND database = datid AND datname = current_database()
        AND (classid, objid, objsubid) = (x'46616e6c'::integer::oid, 'fanline.log'::regclass::oid, 2);
END $$;

-- A commit is one statement, so it waits for its node only when the answer outgrows the socket's
-- buffers. No timeout ends that wait, so whoever it holds up ends the session.
CREATE FUNCTION fanline.fn_evict_stalled() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(pg_terminate_backend(o_pid)) FROM fanline.fn_lock_holder()
        WHERE o_wait_type = 'Client' AND o_since < clock_timestamp() - interval '1s');
END $$;

-- As Position::next.
CREATE FUNCTION fanline.fn_next(_head bigint, _now_ms bigint) RETURNS bigint IMMUTABLE LANGUAGE sql AS $$
    SELECT greatest(_now_ms << 21, CASE WHEN (_head & 2097151) < 65535 THEN _head + 1 ELSE ((_head >> 21) + 1) << 21 END)
$$;

-- Under the write lock. It lies above `_above` too, since readers look no further than the head.
CREATE FUNCTION fanline.fn_append_reset(_above bigint, _now_ms bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _position bigint := fanline.fn_next(greatest((fanline.fn_state())[1], _above), _now_ms);
BEGIN
    INSERT INTO fanline.log (position, kind) VALUES (_position, 'reset');
    UPDATE fanline.state SET last_reset = _position WHERE one;
END $$;

-- A new id leaves all timelines behind, however far ahead of the restored log they are.
CREATE FUNCTION fanline.fn_restored(_now_ms bigint) RETURNS void BY_INDEX AS $$
BEGIN
    PERFORM fanline.fn_lock();
    UPDATE fanline.state SET id = DEFAULT WHERE one;
    PERFORM fanline.fn_append_reset(0, _now_ms);
END $$;

CREATE FUNCTION fanline.fn_trim(_events_below bigint, _keys_below bigint, _limit bigint)
RETURNS boolean BY_INDEX AS $$
DECLARE
    _trimmed bigint;
    _events bigint[];
    _keys bigint[];
BEGIN
    PERFORM fanline.fn_lock();
    _trimmed := (fanline.fn_state())[2];
    _events := ARRAY(SELECT position FROM fanline.log
        WHERE position > _trimmed AND position < _events_below ORDER BY position LIMIT _limit);
    IF _events <> '{}' THEN
        DELETE FROM fanline.log WHERE position = ANY (_events);
        UPDATE fanline.state SET trimmed_through = _events[cardinality(_events)] WHERE one;
    END IF;
    _keys := ARRAY(SELECT post FROM fanline.idempotency_keys WHERE post < _keys_below ORDER BY post LIMIT _limit);
    DELETE FROM fanline.idempotency_keys WHERE post = ANY (_keys);
    RETURN _limit IN (cardinality(_events), cardinality(_keys));
END $$;

-- The id that a node should use if it knows `_carried` from an earlier run of the server, or null.
-- Its name also holds two oids, which differ in a copy that pg_dump made. See identity.rs.
CREATE FUNCTION fanline.fn_identity(_carried text, OUT o_id text, OUT o_name text) STABLE LANGUAGE plpgsql AS $$
BEGIN
    SELECT chosen, left(md5(concat(chosen, ' ', state.tableoid, ' ', pg_database.oid)), 12) INTO o_id, o_name
    FROM fanline.state, pg_database, LATERAL (
        SELECT CASE
            -- A node has already recorded the id for this run of the server.
            WHEN server_started = pg_postmaster_start_time() THEN id::text
            -- The caller was running before a restart or a failover.
            WHEN _carried IS NOT NULL THEN _carried
            -- This may be a copy. All new nodes derive the same new id.
            ELSE md5(concat(id, extract(epoch FROM pg_postmaster_start_time())))::uuid::text END
    ) AS choice (chosen)
    WHERE datname = current_database();
END $$;

-- Each row also has the store's time and identity.
CREATE FUNCTION fanline.fn_attend(_id bigint, _timelines text, _delivers boolean, _report bigint[], _lease_ms bigint, _store_id text)
RETURNS TABLE (o_id bigint, o_timelines text, o_delivers boolean, o_report bigint[], o_now_ms bigint, o_store_id text, o_store_name text)
LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    UPDATE fanline.state SET id = _store_id::uuid, server_started = pg_postmaster_start_time()
    WHERE one = (SELECT one FROM fanline.state WHERE server_started IS DISTINCT FROM pg_postmaster_start_time()
        FOR NO KEY UPDATE SKIP LOCKED);
    INSERT INTO fanline.nodes (id, expires, delivers, timelines, report)
    VALUES (_id, now() + _lease_ms * interval '1ms', _delivers, _timelines, _report)
    ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, report = excluded.report;
    -- A lease that has ended is kept for a while, because its node may still be serving stale answers.
    DELETE FROM fanline.nodes WHERE id IN (
        SELECT id FROM fanline.nodes WHERE expires < now() - interval '1 day' FOR UPDATE SKIP LOCKED);
    RETURN QUERY SELECT id, timelines, delivers, report, (extract(epoch FROM clock_timestamp()) * 1000)::bigint, store.*
    FROM fanline.nodes, fanline.fn_identity(_store_id) AS store WHERE expires >= now() ORDER BY id;
END $$;
