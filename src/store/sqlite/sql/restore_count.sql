UPDATE users SET follower_count = (SELECT count(*) FROM follows WHERE followee = key),
    following_count = (SELECT count(*) FROM follows WHERE follower = key);

UPDATE posts SET like_count = liked.count
FROM (SELECT post, count(*) AS count FROM likes GROUP BY post) AS liked WHERE id = liked.post;

UPDATE posts SET reply_count = answered.count
FROM (SELECT parent AS post, count(*) AS count FROM posts WHERE parent IS NOT NULL AND deleted = 0 GROUP BY parent) AS answered
WHERE id = answered.post;
