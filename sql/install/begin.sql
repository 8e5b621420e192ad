-- The first step of an install. Steps hand their findings on in settings that last for the
-- transaction; spoor.release and spoor.wants_python, which say what to install, come from the driver.

SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL standard_conforming_strings = on;
SET LOCAL check_function_bodies = off;
SET LOCAL client_min_messages = warning;

-- Each node of a Citus cluster gets an installation of its own. The last step puts this back.
DO $$
BEGIN
    PERFORM set_config('spoor.propagation',
                       coalesce(current_setting('citus.enable_ddl_propagation', TRUE), 'on'), TRUE);
    SET LOCAL citus.enable_ddl_propagation = off;
END
$$;

DO $$
BEGIN
    IF current_setting('server_version_num')::integer < 140000 THEN
        RAISE feature_not_supported USING
            MESSAGE = format('pg_spoor needs PostgreSQL 14 or later, not %s', current_setting('server_version'));
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('spoor install'), 0);
END
$$;

DO $$
DECLARE
    release jsonb := current_setting('spoor.release');
    schema_owner pg_roles := (
        SELECT r FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner WHERE n.nspname = 'spoor');
    -- Read from the catalog, since calling it would run code that the schema's owner wrote.
    installed jsonb := (
        SELECT substring(p.prosrc FROM '\{.*\}') FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
        WHERE n.nspname = 'spoor' AND p.proname = '_installation');
    -- A superuser who migrated a plain role's tables would fire that role's triggers with every right.
    is_guest boolean := current_setting('is_superuser')::boolean AND schema_owner.rolsuper IS FALSE;
BEGIN
    IF schema_owner.oid IS NOT NULL AND installed IS NULL THEN
        RAISE duplicate_schema USING
            MESSAGE = 'there is a schema spoor, but it is no installation of pg_spoor',
            HINT = 'Rename it or drop it.';
    ELSIF NOT (release -> 'migrations') @> (installed -> 'migrations')
          OR string_to_array(substring(installed ->> 'version' FROM '^[0-9.]*[0-9]'), '.')::integer[]
             > string_to_array(substring(release ->> 'version' FROM '^[0-9.]*[0-9]'), '.')::integer[] THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this database has a newer pg_spoor, %s', installed ->> 'version'),
            HINT = 'Upgrade the driver.';
    ELSIF (installed -> 'extension')::boolean AND NOT (release -> 'extension')::boolean THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'pg_spoor is installed here as an extension',
            HINT = 'Write its files with "spoor bundle extension", then run ALTER EXTENSION pg_spoor UPDATE.';
    ELSIF NOT pg_has_role(schema_owner.oid, 'USAGE') OR (is_guest AND installed <> release) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('pg_spoor was installed here by %I, and only that role can upgrade it',
                             schema_owner.rolname),
            HINT = 'Install as that role first. A superuser can then add the Python engine by installing again.';
    END IF;

    PERFORM set_config('spoor.installed', coalesce(installed, '{"migrations": []}')::text, TRUE);
    PERFORM set_config('spoor.python_obstacle', '', TRUE);
    PERFORM set_config('spoor.is_guest', is_guest::text, TRUE);
    -- What is created must belong to the owner, not to the member of that role who upgrades.
    IF schema_owner.rolsuper IS FALSE AND NOT is_guest THEN
        PERFORM set_config('role', schema_owner.rolname, TRUE);
    END IF;
END
$$;

-- The functions as they stand, and the users' views over them, for finish.sql to compare.
DO $$
BEGIN
    PERFORM set_config('spoor.old_functions', coalesce(array_agg(format('%s %s', xmin, ctid)), '{}')::text, TRUE)
    FROM pg_proc WHERE pronamespace = to_regnamespace('spoor');

    PERFORM set_config('spoor.old_views', coalesce(jsonb_object_agg(view, pg_get_viewdef(view)), '{}')::text, TRUE)
    FROM (
        SELECT DISTINCT c.oid
        FROM pg_proc p
        JOIN pg_depend d ON d.refclassid = 'pg_proc'::regclass AND d.refobjid = p.oid
        JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
        JOIN pg_class c ON c.oid = r.ev_class AND c.relnamespace <> p.pronamespace
        WHERE p.pronamespace = to_regnamespace('spoor') AND c.relpersistence <> 't'
    ) AS views (view);
END
$$;
