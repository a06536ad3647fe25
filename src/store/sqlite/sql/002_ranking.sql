-- The rollout of ranking. Shares are in hundredths of a percent.
ALTER TABLE state ADD COLUMN ranking INTEGER NOT NULL DEFAULT 2; -- 0 off, 1 shadow, 2 on
ALTER TABLE state ADD COLUMN ranking_share INTEGER NOT NULL DEFAULT 10000;
ALTER TABLE state ADD COLUMN ranking_holdout INTEGER NOT NULL DEFAULT 0;

ALTER TABLE likes ADD COLUMN liked_ms INTEGER; -- null if nobody knows, as after an import

CREATE INDEX posts_replies ON posts (author, parent) WHERE parent IS NOT NULL AND deleted = 0;
