CREATE TABLE repeats (external_id PRIMARY KEY, first) WITHOUT ROWID;

INSERT INTO repeats
SELECT external_id, min(rowid) FROM staged WHERE external_id IS NOT NULL
GROUP BY external_id HAVING count(*) > 1;

DELETE FROM staged
WHERE EXISTS (SELECT 1 FROM repeats)
  AND rowid > (SELECT first FROM repeats WHERE external_id = staged.external_id);
