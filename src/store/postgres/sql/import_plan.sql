-- Numbers the rows of each part of an import in the order they will be added. No lock is held.

CREATE FUNCTION fanline.fn_import_plan_users() RETURNS void IN_BULK AS $$
BEGIN
    CREATE UNLOGGED TABLE fanline.import_users_plan AS
    SELECT row_number() OVER () AS n, id FROM (
        SELECT actor FROM fanline.import_ties UNION SELECT target FROM fanline.import_ties
        UNION SELECT actor FROM fanline.import_likes UNION SELECT author FROM fanline.import_posts
        UNION SELECT actor FROM fanline.import_profiles
    ) AS named (id) WHERE NOT EXISTS (SELECT FROM fanline.users WHERE id = named.id OFFSET 0);
    CREATE INDEX ON fanline.import_users_plan (n);
END $$;

CREATE FUNCTION fanline.fn_import_plan_profiles() RETURNS void IN_BULK AS $$
BEGIN
    CREATE INDEX ON fanline.import_profiles (n);
END $$;

-- In squares of actors and targets, so that a step changes the counts of few users, and few pages.
CREATE FUNCTION fanline.fn_import_plan_ties() RETURNS void IN_BULK AS $$
DECLARE
    _side bigint := (SELECT 2147483648 / ceil(sqrt(1 + count(*) / 30000)) FROM fanline.import_ties);
BEGIN
    ANALYZE fanline.users;
    CREATE UNLOGGED TABLE fanline.import_ties_plan AS
    SELECT row_number() OVER (ORDER BY kind, actor / _side, target / _side, actor, target) AS n, * FROM (
        SELECT kind, one.key AS actor, other.key AS target, count(*) AS copies FROM fanline.import_ties
        JOIN fanline.users AS one ON one.id = actor JOIN fanline.users AS other ON other.id = target
        GROUP BY 1, 2, 3
    ) AS keyed;
    CREATE INDEX ON fanline.import_ties_plan (n);
END $$;

CREATE FUNCTION fanline.fn_import_plan_likes() RETURNS void IN_BULK AS $$
BEGIN
    CREATE UNLOGGED TABLE fanline.import_likes_plan AS
    SELECT row_number() OVER (ORDER BY post, actor) AS n, * FROM (
        SELECT key AS actor, (SELECT id FROM fanline.posts WHERE external_id = staged.external_id) AS post,
            count(*) AS copies
        FROM fanline.import_likes AS staged JOIN fanline.users ON id = actor GROUP BY 1, 2
    ) AS keyed;
    CREATE INDEX ON fanline.import_likes_plan (n);
END $$;

-- Parents come before their replies, so no step leaves a reply without one. The k-th new post of a
-- millisecond gets its k-th free id, so a second run gives the rest the ids that the first would have.
-- A row with no id is only counted.
CREATE FUNCTION fanline.fn_import_plan_posts() RETURNS void IN_BULK AS $$
BEGIN
    CREATE UNLOGGED TABLE fanline.import_near AS
    SELECT created_ms, stored.* FROM (SELECT DISTINCT created_ms FROM fanline.import_posts) AS dates,
        LATERAL (SELECT id, author, fingerprint FROM fanline.posts
                 WHERE id >= created_ms << 21 AND id < (created_ms + 1) << 21 OFFSET 0) AS stored;
    ANALYZE fanline.import_near, fanline.import_posts;

    CREATE UNLOGGED TABLE fanline.import_posts_plan AS
    WITH keyed AS (
        SELECT n, created_ms, key AS author, fingerprint, external_id IS NOT NULL AS is_named,
            coalesce(created_ms <= erased_ms, false) AS is_erased,
            row_number() OVER (PARTITION BY created_ms, key, fingerprint ORDER BY n) = 1 AS is_first
        FROM fanline.import_posts JOIN fanline.users ON id = author
    ), fresh AS (
        SELECT n, created_ms, author FROM keyed WHERE is_named
        UNION ALL
        SELECT n, created_ms, author FROM keyed WHERE NOT is_named AND is_first AND NOT is_erased AND NOT EXISTS (
            SELECT FROM fanline.import_near AS near
            WHERE (near.created_ms, near.author, near.fingerprint) = (keyed.created_ms, keyed.author, keyed.fingerprint))
    ), taken AS (
        -- Each id in use, by how many free ones lie below it.
        SELECT created_ms, (id & 1048575) + 1 - row_number() OVER (PARTITION BY created_ms ORDER BY id) AS rank
        FROM fanline.import_near WHERE id & 1048576 > 0
    ), ranked AS (
        SELECT n, author, created_ms, row_number() OVER (PARTITION BY created_ms ORDER BY n) - 1 AS rank FROM fresh
        UNION ALL SELECT NULL, NULL, created_ms, rank FROM taken
    ), placed AS (
        SELECT n, author, (created_ms << 21) + 1048575
            + row_number() OVER (PARTITION BY created_ms ORDER BY rank, n NULLS FIRST) AS id FROM ranked
        UNION ALL SELECT n, author, NULL FROM keyed WHERE is_erased AND NOT is_named
    )
    SELECT row_number() OVER (ORDER BY depth, id) AS n, n AS staged, id, author
    FROM placed JOIN fanline.import_depths USING (n);

    IF EXISTS (SELECT FROM fanline.import_posts_plan WHERE id & 1048576 = 0) THEN
        RAISE 'more than 1048576 posts have the same created_at';
    END IF;
    CREATE INDEX ON fanline.import_posts_plan (n);
    CREATE INDEX ON fanline.import_posts (n);
END $$;
