-- A function's body is parsed under its caller's settings, which must change no result. A setting costs a
-- little on each call and rules out inlining, so a function of one row gets only the one that it needs.
DO $$
DECLARE
    routine record;
BEGIN
    FOR routine IN
        SELECT p.oid::regprocedure AS name, string_agg(format('SET %s = %s', setting, value), ' ') AS settings
        FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang, (VALUES
            ('standard_conforming_strings', 'on'), ('array_nulls', 'on'), ('transform_null_equals', 'off'),
            ('quote_all_identifiers', 'off'), ('extra_float_digits', '1')) AS pinned (setting, value)
        WHERE pronamespace = 'spoor'::regnamespace AND prokind = 'f' AND lanname IN ('sql', 'plpgsql')
          AND proname <> '_installation'
          AND NOT EXISTS (SELECT FROM unnest(proconfig) AS own WHERE split_part(lower(own), '=', 1) = setting)
          AND (proconfig IS NOT NULL AND (provolatile = 'v' OR provolatile = 's' AND proname !~ '^_')
               OR setting = 'standard_conforming_strings' AND strpos(prosrc, chr(92)) > 0)
        GROUP BY p.oid
    LOOP
        EXECUTE format('ALTER FUNCTION %s %s', routine.name, routine.settings);
    END LOOP;
END
$$;

-- The next install compares this, to tell whether it has anything to repair.
DO $$ BEGIN EXECUTE format('COMMENT ON FUNCTION spoor._installation IS %L', (@CHECKSUM@)); END $$;
