-- findings, statements and compare_kinds return more columns, which CREATE OR REPLACE cannot do. Under another
-- name, the install drops them as outdated.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'spoor'::regnamespace AND proname IN ('findings', 'statements', 'compare_kinds')
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', routine, '_replaced_' || routine::oid);
    END LOOP;
END
$$;
