CREATE TABLE repeats (external_id PRIMARY KEY, first) WITHOUT ROWID;

INSERT INTO repeats
SELECT external_id, min(rowid) FROM staged WHERE external_id IS NOT NULL
GROUP BY external_id HAVING count(*) > 1;

CREATE TABLE clashes AS
SELECT later.line, later.external_id
FROM staged AS later CROSS JOIN repeats USING (external_id) CROSS JOIN staged AS kept ON kept.rowid = first
WHERE EXISTS (SELECT 1 FROM repeats)
  AND (later.author, later.fingerprint, later.visibility) != (kept.author, kept.fingerprint, kept.visibility);

DELETE FROM staged
WHERE EXISTS (SELECT 1 FROM repeats)
  AND rowid > (SELECT first FROM repeats WHERE external_id = staged.external_id);
