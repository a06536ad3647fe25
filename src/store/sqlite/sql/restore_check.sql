SELECT format('the post %d has no row, but a like or a key names it', post)
FROM (SELECT post FROM likes UNION ALL SELECT post FROM idempotency_keys)
WHERE NOT EXISTS (SELECT 1 FROM posts WHERE id = post)
UNION ALL
SELECT format('the post %d answers one that has no row, or another author', id)
FROM posts AS reply
WHERE parent IS NOT NULL AND NOT EXISTS (SELECT 1 FROM posts WHERE id = reply.parent AND author = reply.parent_author)
UNION ALL
SELECT format('a block by %s stands beside a follow or a request', (SELECT id FROM users WHERE key = actor))
FROM blocks
WHERE EXISTS (SELECT 1 FROM follows WHERE (follower = actor AND followee = target) OR (follower = target AND followee = actor))
    OR EXISTS (SELECT 1 FROM requests WHERE (follower = actor AND followee = target) OR (follower = target AND followee = actor))
LIMIT 1
