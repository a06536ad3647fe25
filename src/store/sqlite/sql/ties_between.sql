SELECT EXISTS (SELECT 1 FROM follows  WHERE follower = ?1 AND followee = ?2),
       EXISTS (SELECT 1 FROM follows  WHERE follower = ?2 AND followee = ?1),
       EXISTS (SELECT 1 FROM requests WHERE follower = ?1 AND followee = ?2),
       EXISTS (SELECT 1 FROM blocks   WHERE actor = ?1 AND target = ?2),
       EXISTS (SELECT 1 FROM blocks   WHERE actor = ?2 AND target = ?1),
       EXISTS (SELECT 1 FROM mutes    WHERE actor = ?1 AND target = ?2)
