-- What an admin has set at run time. -1 leaves a value to the settings.
ALTER TABLE state ADD COLUMN pull_followers INTEGER NOT NULL DEFAULT -1;
ALTER TABLE state ADD COLUMN pull_daily_writes INTEGER NOT NULL DEFAULT -1;
ALTER TABLE state ADD COLUMN large_followers INTEGER NOT NULL DEFAULT -1;
ALTER TABLE state ADD COLUMN large_lane_writes INTEGER NOT NULL DEFAULT -1;
