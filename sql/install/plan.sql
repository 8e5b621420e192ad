-- Decides which parts to install. A part that is already as this release would leave it is skipped.
DO $$
DECLARE
    is_superuser boolean := current_setting('is_superuser');
    is_guest boolean := current_setting('spoor.is_guest');
    wants_python boolean := current_setting('spoor.wants_python')::boolean
                            AND current_setting('spoor.python_obstacle') = '';
    has_python boolean := EXISTS (
        SELECT FROM pg_proc WHERE pronamespace = to_regnamespace('spoor') AND proname = '_load_kernels');
    drops_python boolean := has_python AND is_superuser AND NOT wants_python;
    is_current boolean := current_setting('spoor.installed')::jsonb = current_setting('spoor.release')::jsonb AND (
        SELECT obj_description(oid, 'pg_proc') FROM pg_proc
        WHERE pronamespace = to_regnamespace('spoor') AND proname = '_installation') IS NOT DISTINCT FROM (@CHECKSUM@);
    sql_part boolean := NOT is_guest AND NOT is_current;
BEGIN
    PERFORM set_config('spoor.sql_part', sql_part::text, TRUE),
            set_config('spoor.python_part', (wants_python AND (sql_part OR NOT has_python))::text, TRUE),
            set_config('spoor.drops_python', drops_python::text, TRUE);
END
$$;
