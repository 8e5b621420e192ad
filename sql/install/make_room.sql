-- CREATE OR REPLACE cannot rename an argument or change a result, which a private function is free to do
-- between releases. So the old ones go first, but for those that a view, policy or trigger needs.
DO $$
DECLARE
    spare regprocedure[] := ARRAY(
        SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
        WHERE p.pronamespace = 'spoor'::regnamespace AND p.proname ~ '^_'
          AND (l.lanpltrusted OR current_setting('spoor.python_part')::boolean AND l.lanname = 'plpython3u')
          AND format('%s %s', p.xmin, p.ctid) = ANY(current_setting('spoor.old_functions')::text[])
          AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = p.oid));
BEGIN
    IF spare <> '{}' THEN
        EXECUTE format('DROP ROUTINE %s', array_to_string(spare, ', '));
    END IF;
END
$$;
