-- What an admin has set at run time, in the order of Tuning::NAMES. -1 leaves a value to the settings.
ALTER TABLE fanline.state ADD COLUMN tuning bigint[] NOT NULL DEFAULT '{-1,-1,-1,-1}';
