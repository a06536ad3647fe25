-- What a starting node finds. $1 is the schema, and $2 the prefix of its routines.
SELECT current_setting('server_version_num')::integer / 10000 AS server,
    current_setting('server_encoding') AS encoding,
    own IS NOT NULL AS has_schema,
    coalesce(has_schema_privilege(own, 'CREATE'), has_database_privilege(current_database(), 'CREATE')) AS may_create,
    EXISTS (SELECT FROM pg_class WHERE relnamespace = own) AS has_tables,
    EXISTS (SELECT FROM pg_class WHERE relnamespace = own AND relname = 'fanline_format') AS is_ours,
    EXISTS (SELECT FROM pg_proc WHERE pronamespace = own AND starts_with(proname, $2)) AS has_routines
FROM (SELECT (SELECT oid FROM pg_namespace WHERE nspname = $1)) AS found (own)
