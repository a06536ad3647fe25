-- A post without a fingerprint is one whose author has been erased.
SELECT post, is_reply, unix_ms, CASE WHEN fingerprint IS NOT NULL THEN author END
FROM (
    SELECT * FROM (
        SELECT post, 0 AS is_reply, coalesce(liked_ms, post >> 21) AS unix_ms FROM likes
        WHERE actor = ?1 ORDER BY post DESC LIMIT ?2
    )
    UNION ALL
    SELECT * FROM (
        SELECT parent, 1, id >> 21 FROM posts INDEXED BY posts_replies
        WHERE author = ?1 AND parent IS NOT NULL AND deleted = 0 ORDER BY parent DESC, id DESC LIMIT ?2
    )
) CROSS JOIN posts ON id = post
