-- What a job does: it calls one public function with named arguments.

CREATE OR REPLACE FUNCTION spoor._action_parameters(action text)
RETURNS TABLE (name text, type regtype, is_required boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._choice('action', action, ARRAY(
        SELECT known FROM spoor._model_kinds(), unnest(applies || trains || updates) AS known
        WHERE known IS NOT NULL ORDER BY 1));
    SELECT proargnames[place], type::regtype, place <= pronargs - pronargdefaults
    FROM pg_proc, unnest(proargtypes) WITH ORDINALITY AS parameters (type, place)
    WHERE pronamespace = 'spoor'::regnamespace AND proname = action
$$;

CREATE OR REPLACE FUNCTION spoor._check_runs_elsewhere(action text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require((spoor._declared(action)).name IS NOT NULL,
                           format('there is no function spoor.%s', action));
    IF (spoor._declared(action)).local IS NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('spoor.%s works on this database''s own records, so it cannot run on another server',
                action),
            HINT = CASE action WHEN 'update_sessions' THEN 'Use sessionize with replace, or leave out --local.'
                               ELSE 'Leave out --local.' END;
    END IF;
END
$$;

-- A missing engine shows when the job is made, not at night.
CREATE OR REPLACE FUNCTION spoor._check_server_can_run(action text, arguments jsonb)
RETURNS void
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require_python(format('this call of spoor.%s', action),
                                 'Pass local => true to create_job, and run the job with "spoor jobs run --local".')
    FROM spoor._model_kinds() AS kind, jsonb_array_elements(kind.needs_python || '{"engine": "python"}') AS needed
    WHERE arguments @> needed
        AND (action IN (kind.trains, kind.updates) OR action = ANY(kind.applies) AND needed <> '{}');
    SELECT spoor._engine(arguments ->> 'engine', FALSE) WHERE arguments ? 'engine';
$$;

-- A query for the action's summary row, which takes the arguments as $1. Names and types come
-- from the catalog, so nothing of a job's row is spliced in.
CREATE OR REPLACE FUNCTION spoor._action_query(action text, arguments jsonb)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    names text[] := ARRAY(SELECT name FROM spoor._action_parameters(action));
BEGIN
    PERFORM spoor._require(jsonb_typeof(arguments) = 'object', 'arguments must be a JSON object');
    PERFORM spoor._choice(format('argument of %s', action), given, names) FROM jsonb_object_keys(arguments) AS given;
    PERFORM spoor._require(arguments ->> name IS NOT NULL, format('%s needs the argument %s', action, name))
    FROM spoor._action_parameters(action) WHERE is_required;
    RETURN (
        SELECT format(
            'SELECT to_jsonb(summary) FROM jsonb_to_record($1) AS given (%s), spoor.%I(%s) AS summary',
            string_agg(format('%I %s', name, type), ', '), action,
            string_agg(format('%1$I => given.%1$I', name), ', '))
        FROM spoor._action_parameters(action) WHERE arguments ? name);
END
$$;

CREATE OR REPLACE FUNCTION spoor._call_action(action text, arguments jsonb)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    summary jsonb;
BEGIN
    EXECUTE spoor._action_query(action, arguments) INTO summary USING arguments;
    RETURN summary;
END
$$;

-- The full name of a table that a job can find again from another connection.
CREATE OR REPLACE FUNCTION spoor._lasting_table(given text, schemas name[])
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation regclass;
BEGIN
    IF cardinality(parse_ident(given)) = 1 THEN
        SELECT candidate INTO relation
        FROM unnest(schemas) WITH ORDINALITY AS path (schema, place),
             to_regclass(format('%I.%s', schema, given)) AS candidate
        WHERE candidate IS NOT NULL ORDER BY place LIMIT 1;
    END IF;
    relation := coalesce(relation, given::regclass);
    PERFORM spoor._require((SELECT relpersistence <> 't' FROM pg_class WHERE oid = relation),
                           format('a job cannot use the temporary table %s', given));
    RETURN relation;
END
$$;

-- The arguments with tables named in full. After its first run, a job always replaces its outputs.
CREATE OR REPLACE FUNCTION spoor._job_arguments(
    action text, arguments jsonb, schemas name[], default_schema name, earlier jsonb
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    rewrites boolean := 'replace' IN (SELECT name FROM spoor._action_parameters(action));
    argument text;
    output text;
BEGIN
    PERFORM spoor._action_query(action, arguments);
    arguments := arguments || (
        SELECT jsonb_object_agg(name, spoor._lasting_table(arguments ->> name, schemas))
        FROM spoor._action_parameters(action) WHERE type = 'regclass'::regtype AND arguments ->> name IS NOT NULL);
    -- A value of the wrong type fails now, not at night.
    EXECUTE format('SELECT * FROM jsonb_to_record($1) AS given (%s)', (
        SELECT string_agg(format('%I %s', name, type), ', ') FROM spoor._action_parameters(action)))
    USING arguments;

    FOR argument IN
        SELECT name FROM spoor._action_parameters(action)
        WHERE name IN ('output', 'visitors') AND type = 'text'::regtype AND arguments ->> name IS NOT NULL
    LOOP
        output := spoor._output_table(arguments ->> argument, default_schema, TRUE,
                                      (arguments ->> 'source')::regclass, (arguments ->> 'sessions')::regclass);
        PERFORM spoor._require(output NOT LIKE 'pg\_temp%', format('a job cannot use the temporary table %s', output));
        IF rewrites AND to_regclass(output) IS NOT NULL AND output IS DISTINCT FROM earlier ->> argument
           AND (arguments ->> 'replace')::boolean IS NOT TRUE THEN
            RAISE duplicate_table USING
                MESSAGE = format('%s already exists', output),
                HINT = 'Put "replace": true among the arguments to let the job overwrite it.';
        END IF;
        arguments := arguments || jsonb_build_object(argument, output);
    END LOOP;
    RETURN arguments || CASE WHEN rewrites THEN '{"replace": true}' ELSE '{}' END::jsonb;
END
$$;
