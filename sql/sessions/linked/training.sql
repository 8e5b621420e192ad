-- Training linked sessions. plpython/spoor_kernels/linking/ has the method.

-- Whether the default may choose tags or linking. The other options belong to methods that cut.
CREATE OR REPLACE FUNCTION spoor._may_span_actors(task spoor._session_task)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN task.method = 'auto' AND task.ngram_order IS NULL
                     AND num_nonnulls((task.cuts).start_words, (task.cuts).end_words, (task.cuts).key) = 0
                THEN spoor._holds_statements(task.events) ELSE FALSE END
$$;

CREATE OR REPLACE FUNCTION spoor._check_linking_engine(engine text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require_python('linking sessions');
    PERFORM spoor._require(engine = 'python', 'linked sessions have no SQL engine', 'Leave out engine.');
END
$$;

-- NULL if `only_if_hopping` and sessions keep to their connections.
CREATE OR REPLACE FUNCTION spoor._train_linked(
    version_id bigint, task spoor._session_task, engine text, only_if_hopping boolean,
    OUT chosen spoor._candidate, OUT sampled bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    input record;
    is_sampled text;
    trained jsonb;
BEGIN
    PERFORM spoor._check_linking_engine(engine);
    input := spoor._engine_input(task.events, task.cuts, extras => spoor._linking_columns(task.events));
    is_sampled := concat(input.columns ->> 'usable', ' AND ',
                         spoor._sampled_times(input.query, input.columns ->> 'seconds', 60000, task.seed));
    PERFORM spoor._fill_vocabulary(
        version_id, format('SELECT %s AS event FROM %s WHERE %s', input.columns ->> 'event', input.source, is_sampled));
    PERFORM spoor._progress('linking statements across connections');
    trained := spoor._kernel('linking.routines.train', jsonb_build_object(
        'version_id', version_id, 'source', input.source, 'only_if_hopping', only_if_hopping,
        'columns', input.columns || jsonb_build_object('usable', is_sampled)));
    PERFORM spoor._drop_tables(input.work_table);
    IF trained ->> 'parameters' IS NULL THEN
        DELETE FROM spoor._vocabulary v WHERE v.version_id = version_id;
        RETURN;
    END IF;
    sampled := trained ->> 'sampled';
    chosen.parameters := trained -> 'parameters';
    chosen.sessions := trained ->> 'sessions';
    chosen.expected_f := trained ->> 'expected_f';
    chosen.reason := concat('linking statements across connections',
                            '; ' || ceil(100 * (trained ->> 'hop_share')::numeric) || '% of the steps between transactions change the connection');
    chosen.considered := jsonb_build_array(jsonb_strip_nulls(trained - '{parameters, sampled}'::text[]) || '{"method": "linked"}');
END
$$;

-- A method that cuts each connection's statements is sure of itself on a log that hops, and wrong.
CREATE OR REPLACE FUNCTION spoor._with_hop_warning(chosen spoor._candidate)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    warning text := 'requests seem to hop between connections, so these sessions are only pieces of them. '
        || CASE WHEN spoor._has_python() THEN 'Linking them needs the Python engine: leave out engine'
                ELSE 'Linking them needs PL/Python: use "spoor run sessionize ... --local"' END
        || ', or tag each statement with its request''s id';
BEGIN
    RAISE WARNING '%', warning;
    chosen.reason := concat(chosen.reason, '; but ', warning);
    chosen.expected_f := 0;
    RETURN chosen;
END
$$;
