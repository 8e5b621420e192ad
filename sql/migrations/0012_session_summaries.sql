-- sessionize and train_sessions return more columns, which CREATE OR REPLACE cannot do. Under
-- another name, the install drops them as outdated.
DO $$
DECLARE
    routine record;
BEGIN
    FOR routine IN
        SELECT oid::regprocedure AS signature, proname FROM pg_proc
        WHERE pronamespace = 'spoor'::regnamespace AND proname IN ('sessionize', 'train_sessions')
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', routine.signature, '_earlier_' || routine.proname);
    END LOOP;
END
$$;
