-- First, because it takes time, and holds up only writes meanwhile.
CREATE INDEX posts_replies ON fanline.posts (author, parent, id) WHERE parent IS NOT NULL AND NOT deleted;

ALTER TABLE fanline.likes ADD COLUMN liked_ms bigint; -- null if nobody knows, as after an import

-- The rollout of ranking. Shares are in hundredths of a percent.
ALTER TABLE fanline.state
    ADD COLUMN ranking         integer NOT NULL DEFAULT 2, -- 0 off, 1 shadow, 2 on
    ADD COLUMN ranking_share   integer NOT NULL DEFAULT 10000,
    ADD COLUMN ranking_holdout integer NOT NULL DEFAULT 0;
