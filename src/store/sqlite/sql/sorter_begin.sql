PRAGMA page_size = 32768;
PRAGMA journal_mode = OFF;
PRAGMA threads = 2;
BEGIN;
CREATE TABLE staged (created_ms, author, fingerprint, external_id, text, media, data);
