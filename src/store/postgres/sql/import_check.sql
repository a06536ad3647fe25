-- An import's rows go into tables of their own first, and are checked there without the write lock.

CREATE FUNCTION fanline.fn_import_try_lock() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_try_advisory_xact_lock(x'46616e6c'::integer, 'fanline.state'::regclass::integer)
$$;

CREATE FUNCTION fanline.fn_import_clear() RETURNS void LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    DROP TABLE IF EXISTS fanline.import_run, fanline.import_ties, fanline.import_posts, fanline.import_likes,
        fanline.import_profiles, fanline.import_findings, fanline.import_depths, fanline.import_users_plan,
        fanline.import_ties_plan, fanline.import_likes_plan, fanline.import_posts_plan, fanline.import_near;
END $$;

-- Removes what an import that was killed left behind.
CREATE FUNCTION fanline.fn_import_clear_abandoned() RETURNS void LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
    IF to_regclass('fanline.import_run') IS NOT NULL THEN
        IF fanline.fn_import_try_lock() THEN PERFORM fanline.fn_import_clear(); END IF;
    END IF;
END $$;

-- `n` counts the rows of a table in input order.
CREATE FUNCTION fanline.fn_import_begin(_run bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM fanline.fn_import_clear();
    CREATE UNLOGGED TABLE fanline.import_run (id bigint);
    INSERT INTO fanline.import_run VALUES (_run);
    CREATE UNLOGGED TABLE fanline.import_ties (kind integer, actor text COLLATE "C", target text COLLATE "C");
    CREATE UNLOGGED TABLE fanline.import_likes (line bigint, actor text COLLATE "C", external_id text COLLATE "C");
    CREATE UNLOGGED TABLE fanline.import_posts (
        n bigint, line bigint, created_ms bigint, fingerprint bigint, visibility smallint, author text COLLATE "C",
        external_id text COLLATE "C", parent text COLLATE "C", text text, media text, data text
    );
    CREATE UNLOGGED TABLE fanline.import_profiles (
        n bigint, line bigint, given integer, locked boolean, actor text COLLATE "C", name text, avatar_url text, data text
    );
    CREATE UNLOGGED TABLE fanline.import_findings (line bigint, finding text, external_id text);
END $$;

-- Drops the rows that are stored, repeated or without what they refer to, and notes the faults.
CREATE FUNCTION fanline.fn_import_check(_keep_orphans boolean) RETURNS void IN_BULK AS $$
BEGIN
    ANALYZE fanline.import_ties, fanline.import_likes, fanline.import_posts, fanline.import_profiles;

    WITH gone AS (
        DELETE FROM fanline.import_likes AS staged
        WHERE NOT EXISTS (SELECT FROM fanline.posts WHERE external_id = staged.external_id OFFSET 0) RETURNING *
    )
    INSERT INTO fanline.import_findings SELECT line, 'missing_post', external_id FROM gone;

    -- An external id belongs to the author of the stored post that has it, or else of its first row.
    WITH owners AS (
        SELECT n, coalesce(
            (SELECT users.id FROM fanline.posts JOIN fanline.users ON key = posts.author
             WHERE posts.external_id = staged.external_id),
            first_value(author) OVER (PARTITION BY external_id ORDER BY n)) AS owner
        FROM fanline.import_posts AS staged WHERE external_id IS NOT NULL
    ), gone AS (
        DELETE FROM fanline.import_posts AS staged USING owners WHERE staged.n = owners.n AND author <> owner
        RETURNING line, external_id
    )
    INSERT INTO fanline.import_findings SELECT line, 'taken_id', external_id FROM gone;

    -- An edit explains other content, but not another date. The bit is that of Position::is_imported.
    WITH gone AS (
        DELETE FROM fanline.import_posts AS staged WHERE EXISTS (
            SELECT FROM fanline.posts WHERE external_id = staged.external_id AND id & (1 << 20) > 0
                AND id >> 21 <> staged.created_ms OFFSET 0)
        RETURNING line, external_id
    )
    INSERT INTO fanline.import_findings SELECT line, 'taken_id', external_id FROM gone;

    WITH gone AS (
        DELETE FROM fanline.import_posts AS staged WHERE external_id IS NOT NULL
            AND EXISTS (SELECT FROM fanline.posts WHERE external_id = staged.external_id OFFSET 0)
        RETURNING line, external_id, fingerprint
    )
    INSERT INTO fanline.import_findings SELECT line, 'other_content', external_id FROM gone
    WHERE fingerprint <> (SELECT fingerprint FROM fanline.posts WHERE external_id = gone.external_id);

    WITH repeats AS (
        SELECT * FROM (
            SELECT n, n > first_value(n) OVER same AS is_repeat, (fingerprint, visibility, created_ms) <> (
                first_value(fingerprint) OVER same, first_value(visibility) OVER same, first_value(created_ms) OVER same
            ) AS differs
            FROM fanline.import_posts WHERE external_id IS NOT NULL WINDOW same AS (PARTITION BY external_id ORDER BY n)
        ) AS named WHERE is_repeat
    ), gone AS (
        DELETE FROM fanline.import_posts AS staged USING repeats WHERE staged.n = repeats.n
        RETURNING line, external_id, differs
    )
    INSERT INTO fanline.import_findings SELECT line, 'repeated_id', external_id FROM gone WHERE differs;

    ANALYZE fanline.import_findings;
    WITH gone AS (
        DELETE FROM fanline.import_posts
        WHERE parent IN (SELECT external_id FROM fanline.import_findings WHERE finding = 'taken_id')
        RETURNING line, parent
    )
    INSERT INTO fanline.import_findings SELECT line, 'ambiguous_parent', parent FROM gone;

    IF _keep_orphans THEN
        WITH kept AS (
            UPDATE fanline.import_posts AS staged SET parent = NULL WHERE parent IS NOT NULL
                AND NOT EXISTS (SELECT FROM fanline.import_posts WHERE external_id = staged.parent)
                AND NOT EXISTS (SELECT FROM fanline.posts WHERE external_id = staged.parent OFFSET 0)
            RETURNING line
        )
        INSERT INTO fanline.import_findings SELECT line, 'kept_orphan', '' FROM kept;
    END IF;

    -- External ids are unique by now, so the walk down from the roots ends. It reaches neither the
    -- replies under a missing post nor those that answer each other in a ring.
    CREATE INDEX ON fanline.import_posts (parent) WHERE parent IS NOT NULL;
    CREATE UNLOGGED TABLE fanline.import_depths AS
    WITH RECURSIVE rooted (n, external_id, depth) AS (
        SELECT n, external_id, 0 FROM fanline.import_posts AS staged
        WHERE parent IS NULL OR EXISTS (SELECT FROM fanline.posts WHERE external_id = staged.parent OFFSET 0)
        UNION ALL
        SELECT reply.n, reply.external_id, depth + 1 FROM rooted,
            LATERAL (SELECT n, external_id FROM fanline.import_posts WHERE parent = rooted.external_id OFFSET 0) AS reply
    )
    SELECT n, depth FROM rooted;
    ANALYZE fanline.import_depths;
    WITH gone AS (
        DELETE FROM fanline.import_posts AS staged
        WHERE parent IS NOT NULL AND NOT EXISTS (SELECT FROM fanline.import_depths WHERE n = staged.n)
        RETURNING line, parent
    )
    INSERT INTO fanline.import_findings SELECT line, 'missing_parent', parent FROM gone;

    IF EXISTS (SELECT FROM fanline.import_posts GROUP BY created_ms HAVING count(*) > 1048576) THEN
        RAISE 'more than 1048576 posts have the same created_at';
    END IF;
END $$;
