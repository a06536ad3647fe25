-- The home feed of reader ?1, as docs/api.md defines it.
WITH heard (key) AS (
    SELECT ?1
    UNION
    SELECT followee FROM follows
    WHERE follower = ?1
        AND NOT EXISTS (SELECT 1 FROM mutes WHERE actor = ?1 AND target = followee)
        AND NOT EXISTS (SELECT 1 FROM blocks WHERE actor = ?1 AND target = followee)
        AND NOT EXISTS (SELECT 1 FROM blocks WHERE actor = followee AND target = ?1)
)
SELECT id, edited_ms FROM posts INDEXED BY posts_by_author
WHERE author IN (SELECT key FROM heard CROSS JOIN users USING (key) WHERE NOT suspended AND NOT erasing)
    AND deleted = 0 AND id <= ?2
    AND (author = ?1 OR (visibility <> 2 AND (parent IS NULL OR parent_author IN heard)))
ORDER BY id DESC LIMIT ?3
