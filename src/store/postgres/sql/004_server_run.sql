-- When the PostgreSQL server was started on which nodes last used `id`. See identity.rs.
ALTER TABLE fanline.state ADD COLUMN server_started timestamptz;
