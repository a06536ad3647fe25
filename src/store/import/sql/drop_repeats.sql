CREATE TABLE repeats (external_id PRIMARY KEY, first) WITHOUT ROWID;

INSERT INTO repeats
SELECT external_id, min(rowid) FROM staged WHERE external_id IS NOT NULL
GROUP BY external_id HAVING count(*) > 1;

INSERT INTO findings
SELECT later.line, iif(later.author = kept.author, 'repeated_id', 'taken_id'), later.external_id
FROM staged AS later CROSS JOIN repeats USING (external_id) CROSS JOIN staged AS kept ON kept.rowid = first
WHERE EXISTS (SELECT 1 FROM repeats)
  -- An empty visibility is null, and counts as public here.
  AND (later.author, later.created_ms, later.fingerprint, coalesce(later.visibility, 0), later.kind, later.channels)
  IS NOT (kept.author, kept.created_ms, kept.fingerprint, coalesce(kept.visibility, 0), kept.kind, kept.channels);

DELETE FROM staged
WHERE EXISTS (SELECT 1 FROM repeats)
  AND rowid > (SELECT first FROM repeats WHERE external_id = staged.external_id);

-- A reply to an id that two authors claim may be meant for either post.
CREATE TABLE taken AS SELECT DISTINCT external_id FROM findings WHERE finding = 'taken_id';

INSERT INTO findings
SELECT line, 'ambiguous_parent', parent FROM staged WHERE EXISTS (SELECT 1 FROM taken) AND parent IN taken;

DELETE FROM staged WHERE EXISTS (SELECT 1 FROM taken) AND parent IN taken;
