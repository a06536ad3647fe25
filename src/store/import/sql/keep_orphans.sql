-- A reply whose parent is neither stored nor staged becomes a post without a parent. That does not hold
-- under a refused post, which may have been meant for a private channel.
CREATE TABLE kept AS SELECT rowid AS place, line FROM staged
WHERE awaits_parent AND parent NOT IN (SELECT external_id FROM staged WHERE external_id IS NOT NULL)
  AND parent NOT IN refused;

INSERT INTO findings SELECT line, 'kept_orphan', '' FROM kept;

-- Nobody knows the audience of a comment whose thread is missing, so it becomes private.
UPDATE staged SET parent = NULL, awaits_parent = false, visibility = iif(visibility = 3, 2, visibility)
WHERE rowid IN (SELECT place FROM kept);
