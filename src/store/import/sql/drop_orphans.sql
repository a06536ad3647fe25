CREATE TABLE waiting AS SELECT rowid AS place, line, external_id, parent FROM staged WHERE awaits_parent;
CREATE INDEX waiting_by_parent ON waiting (parent);

-- External ids are unique by now, so the walk down from the roots ends. It reaches neither the
-- replies under a missing post nor those that answer each other in a ring.
WITH RECURSIVE rooted (external_id, depth) AS (
    SELECT external_id, 1 FROM staged WHERE NOT awaits_parent AND external_id IN (SELECT parent FROM waiting)
    UNION ALL
    SELECT waiting.external_id, depth + 1 FROM rooted CROSS JOIN waiting ON parent = rooted.external_id
    WHERE waiting.external_id IS NOT NULL
)
INSERT INTO depths SELECT * FROM rooted;

CREATE TABLE orphans AS SELECT place, line, parent FROM waiting WHERE parent NOT IN (SELECT external_id FROM depths);

INSERT INTO findings SELECT line, 'missing_parent', parent FROM orphans;

DELETE FROM staged WHERE rowid IN (SELECT place FROM orphans);
