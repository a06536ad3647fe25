PRAGMA page_size = 32768;
PRAGMA journal_mode = OFF;
PRAGMA threads = 2;
BEGIN;
CREATE TABLE staged (
    line, awaits_parent, created_ms, author, fingerprint, external_id, parent, visibility, text, media, data
);
CREATE TABLE findings (line, finding, external_id);
CREATE TABLE links (reply, parent);
