-- Follows the functions: records the release, and clears away the one before.

-- A function's body holds the record of what is installed, so that even a dump without data has it.
DO $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION spoor._installation() RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE AS %L',
        format('SELECT %L::pg_catalog.jsonb', current_setting('spoor.release')));
END
$$;

-- A function that was not replaced is no part of this release. It may have a successor with more
-- arguments, so it is moved aside, and the views that call it are parsed again before it goes.
DO $$
DECLARE
    old_views jsonb := current_setting('spoor.old_views');
    -- Installing the same release again without a superuser must not undo a superuser's work.
    keeps_python boolean := current_setting('spoor.installed')::jsonb = current_setting('spoor.release')::jsonb
                            AND NOT current_setting('is_superuser')::boolean;
    outdated regprocedure[] := ARRAY(
        SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
        WHERE p.pronamespace = 'spoor'::regnamespace AND (l.lanpltrusted OR l.lanname = 'internal' OR NOT keeps_python)
          AND (format('%s %s', p.xmin, p.ctid) = ANY(current_setting('spoor.old_functions')::text[])
               OR p.proname ~ '^_(replaced|earlier)_'));  -- A migration has moved these aside.
    routine regprocedure;
    view record;
BEGIN
    IF EXISTS (SELECT jsonb_object_keys(old_views)::oid EXCEPT SELECT oid FROM pg_class) THEN
        RAISE dependent_objects_still_exist USING MESSAGE = 'the upgrade would drop a view that calls pg_spoor';
    END IF;
    FOR routine IN
        SELECT DISTINCT refobjid FROM pg_depend
        WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_proc'::regclass AND refobjid = ANY(outdated::oid[])
    LOOP
        EXECUTE format('ALTER ROUTINE %s RENAME TO %I', routine, '_outdated_' || routine::oid);
    END LOOP;
    FOR view IN
        SELECT DISTINCT c.oid::regclass AS name, 'WITH (' || array_to_string(c.reloptions, ', ') || ')' AS options
        FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class
        WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_proc'::regclass
          AND d.refobjid = ANY(outdated::oid[]) AND c.relkind = 'v' AND old_views ? c.oid::text
    LOOP
        BEGIN
            EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s',
                           view.name, view.options, old_views ->> view.name::oid::text);
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = format('the upgrade cannot keep the view %s: %s', view.name, SQLERRM),
                HINT = format('Nothing was changed. Save its definition, run DROP VIEW %s, and upgrade again.',
                              view.name);
        END;
    END LOOP;
    IF outdated <> '{}' THEN
        EXECUTE format('DROP ROUTINE %s', array_to_string(outdated, ', '));
    END IF;
END
$$;

-- pg_dump leaves out the rows of an extension's tables unless they are registered.
DO $$
DECLARE
    member regclass;
BEGIN
    FOR member IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'spoor'::regnamespace AND relkind IN ('r', 'S') AND relname LIKE '\_%'
          AND (current_setting('spoor.release')::jsonb -> 'extension')::boolean
    LOOP
        PERFORM pg_extension_config_dump(member, '');
    END LOOP;
END
$$;
