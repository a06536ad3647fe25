-- Adds reposts, quotes, channels, kinds and app_data. src/store/tables/schema.rs explains the columns.

ALTER TABLE fanline.log
    ADD COLUMN original bigint,
    ADD COLUMN post_kind bigint,
    ADD COLUMN channel integer,
    ADD COLUMN main_event bigint;
ALTER TABLE fanline.users
    ADD COLUMN uncounted_posts bigint NOT NULL DEFAULT 0,
    ADD COLUMN channels_followed bigint NOT NULL DEFAULT 0,
    ADD COLUMN memberships bigint NOT NULL DEFAULT 0,
    ADD COLUMN channels_created bigint NOT NULL DEFAULT 0;
ALTER TABLE fanline.posts
    ADD COLUMN original bigint,
    ADD COLUMN original_author integer,
    ADD COLUMN quoted bigint,
    ADD COLUMN repost_count bigint NOT NULL DEFAULT 0,
    ADD COLUMN kind text,
    ADD COLUMN channels text,
    ADD COLUMN private_channel integer;
ALTER TABLE fanline.profiles
    ADD COLUMN app_data text;
ALTER TABLE fanline.bodies
    ADD COLUMN app_data text;
ALTER TABLE fanline.idempotency_keys
    ADD COLUMN backdated_post bigint;

-- See LikeRow::from_the_past.
ALTER TABLE fanline.likes
    ADD COLUMN position bigint NOT NULL DEFAULT 0;
UPDATE fanline.likes SET position = (coalesce(liked_ms, post >> 21) << 21) | (actor >> 10);
CREATE INDEX likes_by_time ON fanline.likes (post, position, actor);

CREATE TABLE fanline.channels (
    key            integer PRIMARY KEY,
    id             text COLLATE "C" NOT NULL UNIQUE,
    access         text NOT NULL,
    fields_set     integer NOT NULL,
    follower_count bigint NOT NULL,
    member_count   bigint NOT NULL,
    post_count     bigint NOT NULL,
    mode           text NOT NULL,
    over_threshold boolean NOT NULL,
    last_pulled    bigint
) WITH (fillfactor = 80);

CREATE INDEX channels_by_last_pulled ON fanline.channels (last_pulled, key) WHERE last_pulled IS NOT NULL;
CREATE INDEX channels_pulled_by_mode ON fanline.channels (key) WHERE mode = 'pull';
CREATE INDEX channels_pulled_by_threshold ON fanline.channels (key) WHERE mode = 'auto' AND over_threshold;

CREATE TABLE fanline.members (member integer, channel integer, PRIMARY KEY (member, channel));
CREATE INDEX members_by_channel ON fanline.members (channel, member);
CREATE TABLE fanline.channel_follows (follower integer, channel integer, PRIMARY KEY (follower, channel));
CREATE INDEX channel_follows_by_channel ON fanline.channel_follows (channel, follower);
CREATE TABLE fanline.listings (list bigint, post bigint, PRIMARY KEY (list, post));

CREATE TABLE fanline.reposts (actor integer, post bigint, repost bigint NOT NULL, PRIMARY KEY (actor, post));
CREATE INDEX reposts_by_time ON fanline.reposts (post, repost, actor);
CREATE INDEX reposts_by_post ON fanline.reposts (post, actor, repost);
CREATE TABLE fanline.repost_sweeps (post bigint PRIMARY KEY, last_repost bigint);

CREATE TABLE fanline.ended_reposts (actor integer, post bigint, PRIMARY KEY (actor, post));
CREATE TABLE fanline.ended_members (member integer, channel integer, PRIMARY KEY (member, channel));
CREATE TABLE fanline.ended_channel_follows (follower integer, channel integer, PRIMARY KEY (follower, channel));
