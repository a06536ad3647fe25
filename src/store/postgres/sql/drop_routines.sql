-- Drops every release's routines. A node of an older release that is still running then fails with
-- each call, rather than reading or writing tables that it does not understand.
DO $$
DECLARE
    _schema oid := (SELECT relnamespace FROM pg_class WHERE oid = 'fanline.fanline_format'::regclass);
    _statement text;
BEGIN
    FOR _statement IN
        SELECT 'DROP FUNCTION ' || oid::regprocedure FROM pg_proc
        WHERE pronamespace = _schema AND proname ~ '^r[0-9a-f]{8}_'
        UNION ALL
        SELECT 'DROP TYPE IF EXISTS ' || oid::regtype || ' CASCADE' FROM pg_type
        WHERE typnamespace = _schema AND typname ~ '^r[0-9a-f]{8}_'
    LOOP
        EXECUTE _statement;
    END LOOP;
END $$;
