-- Finding the requests of a query log. plpython/spoor_kernels/linking/ has the method that links statements.

-- Whether the default may take the source as a query log. The other options belong to methods that cut.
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

-- The table of a request log's windows is named in the parameters, so such a model serves only the call that made it.
CREATE OR REPLACE FUNCTION spoor._train_linked(version_id bigint, task spoor._session_task, engine text)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    windows regclass;
    input record;
    is_sampled text;
    trained jsonb;
    hops numeric;
    linked spoor._candidate;
BEGIN
    PERFORM spoor._check_linking_engine(engine);
    windows := CASE WHEN task.requests IS NOT NULL THEN spoor._request_windows(task.events, task.requests) END;
    input := spoor._engine_input(task.events, task.cuts, extras => spoor._linking_columns(task.events));
    is_sampled := concat(input.columns ->> 'usable', ' AND ',
                         spoor._sampled_times(input.query, input.columns ->> 'seconds', 60000, task.seed));
    PERFORM spoor._fill_vocabulary(
        version_id, format('SELECT %s AS event FROM %s WHERE %s', input.columns ->> 'event', input.source, is_sampled));
    PERFORM spoor._progress('linking statements into requests');
    trained := spoor._kernel('linking.routines.train', jsonb_build_object(
        'version_id', version_id, 'source', input.source, 'windows', windows,
        'columns', input.columns || jsonb_build_object('usable', is_sampled)));

    hops := round(100 * (trained ->> 'hop_share')::numeric);
    linked.parameters := trained -> 'parameters'
        || jsonb_strip_nulls(jsonb_build_object('method', 'linked', 'windows', windows));
    linked.sessions := trained ->> 'sessions';
    linked.sampled := trained ->> 'sampled';
    linked.expected_f := trained ->> 'expected_f';
    linked.reason := CASE
        WHEN (trained ->> 'one_request_share')::float8 > 0.9 THEN 'their connections, each of which serves one request'
        WHEN hops = 0 THEN 'the order, pauses and values of statements; a request keeps its connection'
        ELSE format('the order, pauses and values of statements; a request changes its connection at %s%% of the '
                    'steps outside transactions', hops) END
        || CASE WHEN windows IS NULL THEN '' ELSE '; checked against the request log' END;
    linked.considered := jsonb_build_array(trained - '{parameters, sampled}'::text[] || '{"method": "linked"}');
    RETURN linked;
END
$$;

-- Requests without linking, which each keep one connection or else are wrong. A method that cuts is sure of itself
-- either way, so its figure is checked against signs of hops.
CREATE OR REPLACE FUNCTION spoor._train_on_connections(
    version_id bigint, task spoor._session_task, engine text, by_client boolean
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    warning text := 'requests seem to hop between connections, so these sessions are only pieces of them. '
        || CASE WHEN spoor._has_python() THEN 'Linking them needs the Python engine: leave out engine'
                ELSE 'Linking them needs PL/Python: use "spoor run sessionize ... --local"' END
        || ', or tag each statement with its request''s id';
    is_labelled boolean := (task.cuts).labels IS NOT NULL;
    brief record;
    chosen spoor._candidate;
BEGIN
    SELECT sum(share) AS share, max(lifetime) AS lifetime INTO brief FROM spoor._one_request_pools(task.events);
    IF brief.share > 0.9 AND NOT is_labelled THEN
        chosen := spoor._timeout_candidate(brief.lifetime, NULL, NULL, NULL);
        chosen.reason := 'their connections, each of which serves one request';
        chosen.expected_f := brief.share;
    ELSE
        chosen := spoor._train_cuts(version_id, task, engine);
    END IF;
    IF engine = 'sql' AND (task.cuts).labels = (task.events).tags IS NOT TRUE
       AND spoor._seems_to_hop(task.events, by_client) THEN
        RAISE WARNING '%', warning;
        chosen.reason := concat(chosen.reason, '; but ', warning);
        chosen.expected_f := 0;
    END IF;
    RETURN chosen;
END
$$;

-- Tags, if at least one statement in a hundred has one: fewer are some tool's, not the application's.
-- Unless the model `is_kept`, a log whose every statement has a tag needs no training.
CREATE OR REPLACE FUNCTION spoor._train_requests(
    version_id bigint, task spoor._session_task, engine text, is_kept boolean
)
RETURNS spoor._candidate
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    -- With fewer statements the pauses say more than a model of their order can.
    enough_to_link CONSTANT integer := 200;
    source regclass := (task.events).source;
    checked record := spoor._checked_log(task.events, task.cuts);
    cuts spoor._known_cuts := task.cuts;
    tagged float8 := CASE WHEN cuts.labels IS NULL AND (task.method <> 'linked' OR task.requests IS NOT NULL)
                          THEN spoor._tagged_share(checked.events) ELSE 0 END;
    uses_tags boolean := tagged >= 0.01 OR task.method = 'tag';
    chosen spoor._candidate;
BEGIN
    task.events := checked.events;
    IF uses_tags THEN
        PERFORM spoor._require(tagged > 0, format('no statement of %s has a request id among its tags', source),
                               'The column tags of a loaded query log needs a key such as request_id or traceparent.');
        cuts.labels := (task.events).tags;
        task.cuts := cuts;
        task.method := CASE engine WHEN 'python' THEN 'linked' ELSE 'auto' END;
    END IF;

    IF tagged = 1 AND NOT is_kept THEN
        chosen.parameters := '{"method": "timeout", "timeout": 0}';
    ELSIF task.method = 'linked' OR engine = 'python' AND spoor._has_usable_events(task.events, enough_to_link) THEN
        chosen := spoor._train_linked(version_id, task, engine);
        -- Where requests keep their connections, cuts can do more: learn any level from labels, reach the coarsest
        -- one, which is the default outside a loaded log, and serve starts_session and updates from a kept model.
        IF task.method = 'auto' AND chosen.considered @? '$[0] ? (@.hop_share < 0.002)' AND (CASE
            WHEN cuts.labels IS NOT NULL THEN chosen.considered @? '$[0] ? (@.one_request_share < 0.5)'
            ELSE NOT checked.by_client AND (is_kept OR NOT spoor._is_loaded_statements(task.events)) END
        ) THEN
            DELETE FROM spoor._vocabulary v WHERE v.version_id = _train_requests.version_id;
            chosen := spoor._train_on_connections(version_id, task, engine, checked.by_client);
        END IF;
    ELSE
        chosen := spoor._train_on_connections(version_id, task, engine, checked.by_client);
    END IF;

    IF uses_tags THEN
        chosen.reason := spoor._tag_reason(tagged, chosen.parameters ->> 'method');
        chosen.parameters := jsonb_build_object('method', 'tag', 'untagged', chosen.parameters);
    END IF;
    IF checked.by_client THEN
        chosen.reason := chosen.reason || '; a connection is a client of the pooler, as named in application_name';
        chosen.parameters := chosen.parameters || '{"by_client": true}';
    END IF;
    RETURN chosen;
END
$$;

-- No figure holds for a log that lacks statements.
CREATE OR REPLACE FUNCTION spoor._unless_incomplete(
    events spoor._event_source, INOUT reason text, INOUT expected_f double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    missing text := CASE WHEN expected_f IS NOT NULL THEN (spoor._missing_statements(events)).reason END;
BEGIN
    IF missing IS NOT NULL THEN
        reason := format('%s; but statements are missing from the log, so these are not whole requests: %s',
                         reason, missing);
        expected_f := NULL;
    END IF;
END
$$;
