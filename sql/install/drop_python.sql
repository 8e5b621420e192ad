-- Takes the Python engine out, and PL/Python too unless something else uses it: only a superuser can
-- restore a dump that has either.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
        WHERE p.pronamespace = 'spoor'::regnamespace AND lanname = 'plpython3u'
    LOOP
        EXECUTE format('DROP ROUTINE %s', routine);
    END LOOP;
    BEGIN
        DROP EXTENSION IF EXISTS plpython3u;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        RAISE INFO 'PL/Python stays in this database, since other objects use it';
    END;
END
$$;
