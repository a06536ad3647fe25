-- A batch of writes is one call, so the write lock is never held across a round trip.

-- `_position` is the one that the write's first event will get.
CREATE FUNCTION fanline.fn_act(_write fanline.fn_write, _position bigint, _rules fanline.fn_rules)
RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _user fanline.users := fanline.fn_party(_write.actor);
    _other fanline.users;
    _events fanline.fn_event[];
BEGIN
    IF _user.erasing THEN RETURN fanline.fn_answer('erasing'); END IF;
    IF _user.suspended THEN RETURN fanline.fn_answer('suspended'); END IF;
    IF _write.other IS NOT NULL THEN _other := fanline.fn_party(_write.other); END IF;
    CASE _write.op
        WHEN 'post' THEN RETURN fanline.fn_publish(_user, _write, _position, _rules);
        WHEN 'like' THEN RETURN fanline.fn_like(_user, _write, _position);
        WHEN 'follow' THEN RETURN fanline.fn_follow(_user, _other, _rules);
        WHEN 'edit' THEN RETURN fanline.fn_edit(_user.key, _write, _position);
        WHEN 'delete' THEN RETURN fanline.fn_delete(_user.key, _write);
        WHEN 'accept' THEN RETURN fanline.fn_accept(_user.key, _other);
        WHEN 'block' THEN RETURN fanline.fn_shun(2, _user, _other);
        WHEN 'mute' THEN RETURN fanline.fn_shun(3, _user, _other);
        WHEN 'unlike' THEN _events := fanline.fn_remove_like(_user.key, fanline.fn_named_post(_write));
        WHEN 'unfollow' THEN _events := fanline.fn_end_follow(_user.key, _other.key);
        WHEN 'dismiss' THEN _events := fanline.fn_end_follow(_other.key, _user.key);
        WHEN 'unblock' THEN _events := fanline.fn_untie(2, _user.key, _other.key);
        WHEN 'unmute' THEN _events := fanline.fn_untie(3, _user.key, _other.key);
        WHEN 'profile' THEN _events := fanline.fn_set_profile(_user, _write);
    END CASE;
    RETURN fanline.fn_answer('done', _events);
END $$;

-- The writes that no user makes. `other` is whom they concern.
CREATE FUNCTION fanline.fn_operate(_write fanline.fn_write, _position bigint) RETURNS fanline.fn_result LANGUAGE plpgsql AS $$
DECLARE
    _user fanline.users := fanline.fn_party(_write.other);
    _events fanline.fn_event[] := '{}';
    _tuning bigint[];
BEGIN
    CASE _write.op
        WHEN 'sweep' THEN RETURN fanline.fn_sweep(_write.number);
        WHEN 'erase' THEN RETURN fanline.fn_erase(_user, _write.flag, _position);
        WHEN 'take_down' THEN _events := fanline.fn_remove_post(fanline.fn_named_post(_write));
        WHEN 'suspend' THEN _events := fanline.fn_set_suspended(_user, _write.flag);
        WHEN 'mode' THEN
            _user.key := fanline.fn_intern(_user);
            UPDATE fanline.users SET mode = _write.text WHERE key = _user.key;
        WHEN 'threshold' THEN
            UPDATE fanline.users SET over_threshold = _write.flag WHERE key = _write.number;
        WHEN 'pause' THEN
            UPDATE fanline.state SET paused = _write.flag WHERE one AND paused <> _write.flag;
            IF FOUND THEN _events := fanline.fn_logged(CASE WHEN _write.flag THEN 'pause' ELSE 'resume' END, NULL); END IF;
        WHEN 'rollout' THEN
            UPDATE fanline.state SET ranking = coalesce(_write.numbers[1], ranking),
                ranking_share = coalesce(_write.numbers[2], ranking_share),
                ranking_holdout = coalesce(_write.numbers[3], ranking_holdout)
            WHERE one AND (ranking <> _write.numbers[1] OR ranking_share <> _write.numbers[2]
                OR ranking_holdout <> _write.numbers[3]);
            IF FOUND THEN _events := fanline.fn_logged('rollout', NULL); END IF;
        WHEN 'tuning' THEN
            _tuning := ARRAY(SELECT coalesce(_write.numbers[n], tuning[n]) FROM fanline.state, generate_series(1, 4) AS n WHERE one ORDER BY n);
            UPDATE fanline.state SET tuning = _tuning WHERE one AND tuning <> _tuning;
            IF FOUND THEN _events := fanline.fn_logged('tuning', NULL); END IF;
        WHEN 'reset' THEN
            UPDATE fanline.state SET last_reset = _position WHERE one;
            _events := fanline.fn_logged('reset', NULL);
    END CASE;
    RETURN fanline.fn_answer('done', _events);
END $$;

-- One update for each post, so that a viral post is no hot row.
CREATE FUNCTION fanline.fn_count(_events fanline.fn_event[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _sum record;
BEGIN
    FOR _sum IN
        SELECT coalesce(parent, post) AS id,
            sum(CASE kind WHEN 'like' THEN 1 WHEN 'unlike' THEN -1 ELSE 0 END) AS likes,
            sum(CASE WHEN parent IS NULL THEN 0 WHEN kind IN ('delete', 'delete_private') THEN -1 ELSE 1 END) AS replies
        FROM unnest(_events)
        WHERE parent IS NOT NULL AND kind NOT IN ('edit', 'edit_hiding') OR kind IN ('like', 'unlike') GROUP BY 1
    LOOP
        UPDATE fanline.posts SET like_count = like_count + _sum.likes, reply_count = reply_count + _sum.replies
        WHERE id = _sum.id;
    END LOOP;
END $$;

-- The first row has the log's state before the batch. Then each write has a row for each of its
-- events, and one with its outcome. If the events cannot tell the state after it, a last row does.
CREATE FUNCTION fanline.fn_commit(_writes json, _rules_json json, _now_ms bigint)
RETURNS TABLE (state bigint[], event fanline.fn_event, outcome text, holder bigint, seen fanline.fn_sighting)
BY_INDEX AS $$
DECLARE
    _rules fanline.fn_rules := json_populate_record(NULL::fanline.fn_rules, _rules_json);
    _write fanline.fn_write;
    _result fanline.fn_result;
    _events fanline.fn_event[] := '{}';
    _position bigint;
    _sets_state boolean := false;
    _is_answered boolean := false;
BEGIN
    PERFORM fanline.fn_lock();
    state := fanline.fn_state();
    _position := fanline.fn_next(state[1], _now_ms);
    RETURN NEXT;
    state := NULL;
    FOR _write IN SELECT * FROM json_populate_recordset(NULL::fanline.fn_write, _writes) LOOP
        _is_answered := _is_answered OR _write.op <> 'sweep';
        IF _write.actor IS NULL THEN
            _result := fanline.fn_operate(_write, _position);
            _sets_state := _sets_state OR _write.op IN ('rollout', 'tuning');
        ELSE
            _result := fanline.fn_act(_write, _position, _rules);
        END IF;
        outcome := NULL;
        seen := NULL;
        FOREACH event IN ARRAY coalesce(_result.events, '{}') LOOP
            event.position := _position;
            _position := fanline.fn_next(_position, _now_ms);
            _events := array_append(_events, event);
            RETURN NEXT;
        END LOOP;
        event := NULL;
        outcome := _result.outcome;
        holder := _result.holder;
        seen := _result.seen;
        RETURN NEXT;
    END LOOP;
    INSERT INTO fanline.log (position, kind, actor, target, post, parent) SELECT * FROM unnest(_events);
    PERFORM fanline.fn_count(_events);
    -- A retry finds nothing to write, yet its answer vouches for the first try, which a synchronous
    -- standby may lack. PostgreSQL waits for the standby only if the transaction has written to its
    -- log, and a row lock does that without leaving a dead row behind.
    IF _is_answered AND _events = '{}' THEN
        PERFORM FROM fanline.state WHERE one FOR KEY SHARE;
    END IF;
    IF _sets_state THEN
        state := fanline.fn_state();
        RETURN NEXT;
    END IF;
END $$;
