-- The write lock, the import lock, and the nodes' leases. Advisory locks are keyed by 'Fanl' and the oid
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

-- A node that freezes in the middle of a commit keeps the write lock. Whoever it holds up ends its
-- session. A timeout on idle transactions would miss a node that freezes while it reads an answer.
CREATE FUNCTION fanline.fn_evict_stalled() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(pg_terminate_backend(o_pid)) FROM fanline.fn_lock_holder()
        WHERE o_wait_type = 'Client' AND o_since < clock_timestamp() - interval '1s');
END $$;

CREATE FUNCTION fanline.fn_import_try_lock() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_try_advisory_xact_lock(x'46616e6c'::integer, 'fanline.state'::regclass::integer)
$$;

-- The id that a node should use if it knows `_carried` from an earlier run of the server, or null.
-- Its name also holds two oids, which differ in a copy that pg_dump made. See identity.rs.
CREATE FUNCTION fanline.fn_identity(_carried text, OUT o_store_id text, OUT o_store_name text) STABLE LANGUAGE plpgsql AS $$
BEGIN
    SELECT chosen, left(md5(concat(chosen, ' ', state.tableoid, ' ', pg_database.oid)), 12) INTO o_store_id, o_store_name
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
CREATE FUNCTION fanline.fn_renew_lease(_id bigint, _timelines text, _delivers boolean, _report bigint[], _lease_ms bigint, _store_id text)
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
    -- One that ends far ahead was taken under a wrong clock, and its node has not renewed it since.
    DELETE FROM fanline.nodes WHERE id IN (
        SELECT id FROM fanline.nodes
        WHERE expires NOT BETWEEN now() - interval '1 day' AND clock_timestamp() + interval '1 minute' FOR UPDATE SKIP LOCKED);
    RETURN QUERY SELECT id, timelines, delivers, report, (extract(epoch FROM clock_timestamp()) * 1000)::bigint, store.*
    FROM fanline.nodes, fanline.fn_identity(_store_id) AS store WHERE expires >= now() ORDER BY id;
END $$;
