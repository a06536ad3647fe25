-- The write lock, positions, and the nodes' leases. Advisory locks are keyed by 'Fanl' and the oid
-- of a table, so they meet neither the application's nor those of another schema.

CREATE FUNCTION fanline.fn_lock() RETURNS void LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
    -- Otherwise what follows would see the tables as they were before the wait.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'Fanline needs: ALTER ROLE % SET default_transaction_isolation = ''read committed''',
            quote_ident(session_user);
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    PERFORM pg_advisory_xact_lock(x'46616e6c'::integer, 'fanline.log'::regclass::integer);
END $$;

-- A commit is one statement, so it waits for its node only when the answer outgrows the socket's
-- buffers. No timeout ends that wait, so whoever it holds up ends the session.
CREATE FUNCTION fanline.fn_evict_stalled() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(pg_terminate_backend(pid))
        FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND granted AND database = datid AND datname = current_database()
            AND (classid, objid, objsubid) = (x'46616e6c'::integer::oid, 'fanline.log'::regclass::oid, 2)
            AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '1s');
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

-- Each row also has the store's time.
CREATE FUNCTION fanline.fn_attend(_id bigint, _timelines text, _delivers boolean, _report bigint[], _lease_ms bigint)
RETURNS TABLE (o_id bigint, o_timelines text, o_delivers boolean, o_report bigint[], o_now_ms bigint)
LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    INSERT INTO fanline.nodes (id, expires, delivers, timelines, report)
    VALUES (_id, now() + _lease_ms * interval '1ms', _delivers, _timelines, _report)
    ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, report = excluded.report;
    DELETE FROM fanline.nodes WHERE id IN (SELECT id FROM fanline.nodes WHERE expires < now() FOR UPDATE SKIP LOCKED);
    RETURN QUERY SELECT id, timelines, delivers, report, (extract(epoch FROM clock_timestamp()) * 1000)::bigint
    FROM fanline.nodes WHERE expires >= now() ORDER BY id;
END $$;
