-- Without --orphans keep, these are only the posts whose quoted post was itself dropped as invalid.
INSERT INTO findings SELECT line, 'kept_orphan', '' FROM lost_quotes;

UPDATE staged SET quoted = NULL WHERE rowid IN (SELECT place FROM lost_quotes);
