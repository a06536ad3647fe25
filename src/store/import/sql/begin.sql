PRAGMA page_size = 32768;
PRAGMA journal_mode = OFF;
PRAGMA threads = 2;
BEGIN;
CREATE TABLE edges (kind, actor, target);
CREATE TABLE likes (actor, post);
CREATE TABLE profiles (line, user, given, name, avatar_url, data, locked);
CREATE TABLE staged (
    fingerprint, external_id, parent, visibility, text, media, data, author, created_ms, line, awaits_parent
);
CREATE TABLE findings (line, finding, external_id);
-- For each staged post that others answer: how many staged posts lead down to it, itself included.
CREATE TABLE depths (external_id PRIMARY KEY, depth) WITHOUT ROWID;
CREATE TABLE replies (fingerprint, external_id, parent, visibility, text, media, data, author, id, parent_depth);
