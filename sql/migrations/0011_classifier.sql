-- These functions gain result columns. The old ones step aside, and the install moves users' views to the new.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'spoor'::regnamespace AND proname IN ('accuracy', 'cross_validate', 'bkm_e_step')
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', routine, '_replaced_' || routine::oid);
    END LOOP;
END
$$;
