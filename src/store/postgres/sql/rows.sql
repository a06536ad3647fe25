-- The routines through which every row is read and written. routines.rs fills in their branches from
-- the declared tables, and explains how the arguments are packed.

-- Because it is STABLE, all its queries see one snapshot. `o_place` counts a group's lookups from 1.
CREATE FUNCTION fanline.fn_read(_groups integer[], _numbers bigint[], _texts text[])
RETURNS TABLE (o_group integer, o_place bigint, o_numbers bigint[], o_texts text[]) STABLE BY_INDEX AS $$
READ_BODY $$;

-- The same under another name, so that pg_stat_statements shows the barrier's reads apart from others.
CREATE FUNCTION fanline.fn_follow_log(_groups integer[], _numbers bigint[], _texts text[])
RETURNS TABLE (o_group integer, o_place bigint, o_numbers bigint[], o_texts text[]) STABLE BY_INDEX AS $$
READ_BODY $$;

-- It is VOLATILE, so the read takes its snapshot after the wait for the lock.
CREATE FUNCTION fanline.fn_lock_and_read(_groups integer[], _numbers bigint[], _texts text[])
RETURNS TABLE (o_group integer, o_place bigint, o_numbers bigint[], o_texts text[]) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM fanline.fn_lock();
    RETURN QUERY SELECT * FROM fanline.fn_read(_groups, _numbers, _texts);
END $$;

-- `_state` is as read_state.sql gives it. It and `_cursor_key` are null if they stay as they are.
CREATE FUNCTION fanline.fn_write(_groups integer[], _numbers bigint[], _texts text[], _state bigint[], _cursor_key bytea)
RETURNS void BY_INDEX AS $$
DECLARE
    _branch integer;
    _rows integer;
    _number integer;
    _text integer;
BEGIN
    FOR _group IN 0 .. cardinality(_groups) / 4 - 1 LOOP
        _branch := _groups[_group * 4 + 1];
        _rows := _groups[_group * 4 + 2];
        _number := _groups[_group * 4 + 3];
        _text := _groups[_group * 4 + 4];
        WRITE_BRANCHES
    END LOOP;
    IF _state IS NOT NULL THEN
        UPDATE fanline.state SET trimmed_through = _state[2], last_reset = _state[3], paused = _state[4] > 0,
            ranking = _state[5], ranking_share = _state[6], ranking_holdout = _state[7], tuning = _state[8:11]
        WHERE one;
    END IF;
    -- Running nodes have read the cursor key, so then it stays.
    IF _cursor_key IS NOT NULL THEN
        UPDATE fanline.state SET cursor_key = _cursor_key
        WHERE one AND NOT EXISTS (SELECT FROM fanline.nodes WHERE expires > clock_timestamp());
    END IF;
    -- A retry finds nothing to write, yet its answer vouches for the first try, which a synchronous
    -- standby may lack. PostgreSQL waits for the standby only if the transaction has written to its
    -- log, and a row lock does that without leaving a dead row behind.
    IF _groups = '{}' THEN
        PERFORM FROM fanline.state WHERE one FOR KEY SHARE;
    END IF;
END $$;
