-- Adds reposts, quotes, channels, kinds and app_data. src/store/tables/schema.rs explains the columns.

ALTER TABLE log ADD COLUMN original INTEGER;
ALTER TABLE log ADD COLUMN post_kind INTEGER;
ALTER TABLE log ADD COLUMN channel INTEGER;
ALTER TABLE log ADD COLUMN main_event INTEGER;
ALTER TABLE users ADD COLUMN uncounted_posts INTEGER NOT NULL DEFAULT 0;
ALTER TABLE users ADD COLUMN channels_followed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE users ADD COLUMN memberships INTEGER NOT NULL DEFAULT 0;
ALTER TABLE users ADD COLUMN channels_created INTEGER NOT NULL DEFAULT 0;
ALTER TABLE posts ADD COLUMN original INTEGER;
ALTER TABLE posts ADD COLUMN original_author INTEGER;
ALTER TABLE posts ADD COLUMN quoted INTEGER;
ALTER TABLE posts ADD COLUMN repost_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE posts ADD COLUMN kind TEXT;
ALTER TABLE posts ADD COLUMN channels TEXT;
ALTER TABLE posts ADD COLUMN private_channel INTEGER;
ALTER TABLE profiles ADD COLUMN app_data TEXT;
ALTER TABLE bodies ADD COLUMN app_data TEXT;
ALTER TABLE idempotency_keys ADD COLUMN backdated_post INTEGER;

-- See LikeRow::from_the_past.
ALTER TABLE likes ADD COLUMN position INTEGER NOT NULL DEFAULT 0;
UPDATE likes SET position = (coalesce(liked_ms, post >> 21) << 21) | (actor >> 10);
CREATE INDEX likes_by_time ON likes (post, position, actor);

CREATE TABLE channels (
    key            INTEGER PRIMARY KEY,
    id             TEXT NOT NULL UNIQUE,
    access         TEXT NOT NULL,
    fields_set     INTEGER NOT NULL,
    follower_count INTEGER NOT NULL,
    member_count   INTEGER NOT NULL,
    post_count     INTEGER NOT NULL,
    mode           TEXT NOT NULL,
    over_threshold INTEGER NOT NULL,
    last_pulled    INTEGER
) STRICT;

CREATE INDEX channels_by_last_pulled ON channels (last_pulled) WHERE last_pulled IS NOT NULL;
CREATE INDEX channels_pulled_by_mode ON channels (key) WHERE mode = 'pull';
CREATE INDEX channels_pulled_by_threshold ON channels (key) WHERE mode = 'auto' AND over_threshold;

CREATE TABLE members (member INTEGER, channel INTEGER, PRIMARY KEY (member, channel)) STRICT, WITHOUT ROWID;
CREATE INDEX members_by_channel ON members (channel, member);
CREATE TABLE channel_follows (follower INTEGER, channel INTEGER, PRIMARY KEY (follower, channel)) STRICT, WITHOUT ROWID;
CREATE INDEX channel_follows_by_channel ON channel_follows (channel, follower);
CREATE TABLE listings (list INTEGER, post INTEGER, PRIMARY KEY (list, post)) STRICT, WITHOUT ROWID;

CREATE TABLE reposts (actor INTEGER, post INTEGER, repost INTEGER NOT NULL, PRIMARY KEY (actor, post)) STRICT, WITHOUT ROWID;
CREATE INDEX reposts_by_time ON reposts (post, repost, actor);
CREATE INDEX reposts_by_post ON reposts (post, actor, repost);
CREATE TABLE repost_sweeps (post INTEGER PRIMARY KEY, last_repost INTEGER) STRICT;

CREATE TABLE ended_reposts (actor INTEGER, post INTEGER, PRIMARY KEY (actor, post)) STRICT, WITHOUT ROWID;
CREATE TABLE ended_members (member INTEGER, channel INTEGER, PRIMARY KEY (member, channel)) STRICT, WITHOUT ROWID;
CREATE TABLE ended_channel_follows (follower INTEGER, channel INTEGER, PRIMARY KEY (follower, channel)) STRICT, WITHOUT ROWID;
