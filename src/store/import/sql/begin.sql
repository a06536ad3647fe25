PRAGMA page_size = 32768;
PRAGMA journal_mode = OFF;
PRAGMA threads = 2;
BEGIN;
CREATE TABLE edges (kind, actor, target);
CREATE TABLE reactions (kind, actor, post, created_ms);
CREATE TABLE channels (line, id, given, access, name, data);
CREATE INDEX channels_by_id ON channels (id);
CREATE TABLE profiles (line, user, given, name, avatar_url, data, locked, app_data);
CREATE TABLE staged (
    fingerprint, external_id, parent, visibility, text, media, data, app_data, kind, channels, quoted,
    author, created_ms, line, awaits_parent, awaits_quoted
);
CREATE TABLE findings (line, finding, external_id);
-- The posts whose visibility does not fit their channels.
CREATE TABLE refused (external_id);
-- For each staged post that others answer: how many staged posts lead down to it, itself included.
CREATE TABLE depths (external_id PRIMARY KEY, depth) WITHOUT ROWID;
-- The replies and quotes that have their ids, and wait until all other posts are stored.
CREATE TABLE replies (
    fingerprint, external_id, parent, visibility, text, media, data, app_data, kind, channels, quoted,
    author, id, parent_depth
);
-- The posts whose quoted post is neither stored nor staged, or has an id that two authors claim.
CREATE VIEW lost_quotes AS SELECT rowid AS place, line, quoted FROM staged
WHERE quoted IN (SELECT external_id FROM findings WHERE finding = 'taken_id')
   OR (awaits_quoted AND quoted NOT IN (SELECT external_id FROM staged WHERE external_id IS NOT NULL));
