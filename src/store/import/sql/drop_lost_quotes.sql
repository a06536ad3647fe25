INSERT INTO findings SELECT line, 'missing_quote', quoted FROM lost_quotes;

DELETE FROM staged WHERE rowid IN (SELECT place FROM lost_quotes);
