-- A call that another server computes, as for `spoor run --local`. This server makes the plan and publishes the
-- outputs, in one transaction. The driver copies the tables and the model.

-- A function's arguments, with the defaults of those that name columns or choose a method.
CREATE OR REPLACE FUNCTION spoor._routine_arguments(action text)
RETURNS TABLE (name text, type regtype, default_text text)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT proargnames[place], type::regtype,
           substring(pg_get_function_arg_default(p.oid, place::integer) FROM '^''(.*)''::text$')
    FROM pg_proc p, unnest(proargtypes) WITH ORDINALITY AS parameters (type, place)
    WHERE pronamespace = 'spoor'::regnamespace AND proname = action
$$;

-- The tables that a call reads, each with the columns to copy. `version` is the model's current one, and for a job
-- the check of a new version reads what that one needs.
CREATE OR REPLACE FUNCTION spoor._tables_to_copy(
    action text, arguments jsonb, version spoor._model_versions, job spoor._jobs
)
RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH call AS (
        SELECT reads, CASE WHEN local <> 'trains' THEN version END AS applied_version,
               (SELECT jsonb_object_agg(a.name, default_text) FROM spoor._routine_arguments(action) a)
                   || arguments AS given
        FROM spoor._declared(action)
    ), named (argument, relation) AS (
        SELECT name, (arguments ->> name)::regclass FROM spoor._routine_arguments(action)
        WHERE type = 'regclass'::regtype AND arguments ->> name IS NOT NULL
        UNION
        SELECT 'holdout', job.holdout::regclass WHERE job.holdout IS NOT NULL
    ), needed (relation, name) AS (
        SELECT relation, spoor._columns_read(argument, relation, reads, given, applied_version) FROM named, call
        UNION
        SELECT relation, spoor._columns_read(argument, relation, NULL, only_sessions, version)
        FROM named, call, jsonb_build_object('sessions', given -> 'sessions') AS only_sessions
        WHERE job.name IS NOT NULL AND version.id IS NOT NULL AND (spoor._declared(action)).local <> 'reads'
        UNION
        SELECT relation, job.newest_by FROM named WHERE argument = 'source'
    ), listed AS (
        SELECT relation, array_agg(name) FILTER (WHERE name = ANY(spoor._column_names(relation))) AS columns
        FROM needed GROUP BY relation
    )
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'name', relation::text, 'columns', coalesce(columns, '{}'),
        'empty_columns', spoor._columns_of_its_kind(relation)
    ) ORDER BY relation::text), '[]')
    FROM listed
$$;

-- The full name of each output, by its argument. None may be one of the `tables` that the call reads.
CREATE OR REPLACE FUNCTION spoor._outputs_to_publish(action text, arguments jsonb, default_schema name, tables jsonb)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    outputs jsonb := '{}';
    argument text;
    output text;
BEGIN
    FOR argument IN
        SELECT name FROM unnest('{output, visitors, into}'::text[]) AS name WHERE arguments ->> name IS NOT NULL
        EXCEPT
        SELECT name FROM spoor._routine_arguments(action) WHERE type = 'regclass'::regtype
    LOOP
        SELECT min(spoor._output_table(
            arguments ->> argument, default_schema, argument <> 'into' AND (arguments ->> 'replace')::boolean,
            (source ->> 'name')::regclass))
        INTO output FROM jsonb_array_elements(tables || '{}') AS source;
        PERFORM spoor._require(output NOT LIKE 'pg\_temp%',
                               format('the temporary table %s would be lost at once', output));
        outputs := outputs || jsonb_build_object(argument, output);
    END LOOP;
    RETURN outputs;
END
$$;

-- `arguments` name their tables in full.
CREATE OR REPLACE FUNCTION spoor._local_plan(
    action text, arguments jsonb, default_schema name, job spoor._jobs DEFAULT NULL
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    model text := arguments ->> 'model';
    effect text := (spoor._declared(action)).local;
    version spoor._model_versions;
    tables jsonb;
    outputs jsonb;
BEGIN
    IF effect IN ('trains', 'updates') THEN
        PERFORM spoor._check_model_name(model, (spoor._kind_trained_by(action)).name);
        version := spoor._locked_version(model);
    END IF;
    IF model IS NOT NULL AND effect <> 'trains' THEN
        version := spoor._current_version(model, NULL);
    END IF;
    tables := spoor._tables_to_copy(action, arguments, version, job);
    outputs := spoor._outputs_to_publish(action, arguments, default_schema, tables);
    RETURN jsonb_build_object(
        'action', action, 'arguments', arguments || outputs, 'tables', tables, 'model', model,
        'outputs', ARRAY(SELECT value FROM jsonb_each_text(outputs)),
        -- A classifier's output has the type of its labels.
        'types', ARRAY(SELECT jsonb_build_array(nspname, typname)
                       FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
                       WHERE version.kind = 'bkm' AND t.oid::regtype::text = version.parameters ->> 'label_type'),
        -- A job compares the version that it trains with the current one.
        'reads_model', version.id IS NOT NULL AND (job.name IS NOT NULL OR effect <> 'trains'));
END
$$;

CREATE OR REPLACE FUNCTION spoor._with_full_names(action text, arguments jsonb, schemas name[])
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_runs_elsewhere(action),
           spoor._require(jsonb_typeof(arguments) = 'object', 'arguments must be a JSON object');
    SELECT arguments || coalesce(jsonb_object_agg(name, spoor._lasting_table(arguments ->> name, schemas)), '{}')
    FROM spoor._routine_arguments(action) WHERE type = 'regclass'::regtype AND arguments ->> name IS NOT NULL;
$$;

CREATE OR REPLACE FUNCTION spoor.local_plan(action text, arguments jsonb)
RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT spoor._local_plan(
        action, spoor._with_full_names(action, arguments, pg_catalog.current_schemas(TRUE)),
        pg_catalog.current_schema())
$$;
COMMENT ON FUNCTION spoor.local_plan IS
'What "spoor run --local" would copy for a call of the function action with these named arguments: the columns of each
table, and whether its model. It checks the outputs'' names, and locks a model that the call would change.
The argument into names a table for the rows that the call returns.';

-- The source and columns that an output of sessionize was made from, or NULL for another table. Given made, which is
-- this function's result on another server, it records that first.
CREATE OR REPLACE FUNCTION spoor._local_record(sessions regclass, made jsonb DEFAULT NULL)
RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._record_session_output(sessions, spoor._events_in(
        coalesce(to_regclass(made ->> 'source_name'), sessions), made -> 'columns'), NULL)
    WHERE made IS NOT NULL;
    SELECT jsonb_build_object('source_name', source_name, 'columns', columns)
    FROM spoor._session_output(sessions) WHERE output IS NOT NULL;
$$;

-- As import_model, for a model that was trained on a copy of this database's rows. What it learnt from the copy of a
-- view or partition also counts for the table behind that.
CREATE OR REPLACE FUNCTION spoor._local_import(model text, exported jsonb)
RETURNS integer
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    imported integer := spoor.import_model(model, exported);
BEGIN
    UPDATE spoor._model_versions v
    SET learnt = spoor._merged_learnt(v.learnt, (
        SELECT jsonb_object_agg(origin, v.learnt -> v.source) FROM spoor._origins(to_regclass(v.source)) AS origin))
    WHERE v.model = model AND v.version = imported AND v.learnt ? v.source AND to_regclass(v.source) IS NOT NULL;
    RETURN imported;
END
$$;
