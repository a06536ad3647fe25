-- Each followee's newest 20 ids from the index alone, and only the winners' rows.
SELECT posts.id, posts.author, posts.text
FROM (
    SELECT newest.id
    FROM (SELECT followee FROM follows WHERE follower = $1 UNION ALL SELECT $1) AS authors
    CROSS JOIN LATERAL (SELECT id FROM posts WHERE author = followee ORDER BY id DESC LIMIT 20) AS newest
    ORDER BY newest.id DESC LIMIT 20
) AS page
JOIN posts USING (id)
ORDER BY posts.id DESC
