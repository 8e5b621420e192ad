-- Which columns of its source a call reads, so that no others leave the server. Throughout, `given` is the
-- call's arguments with their defaults, and `version` the model that it reads, or NULLs.

-- The columns for an event's id, actor, ts, event and duration, in the order of spoor._find_events.
-- Where several could be meant, all are taken, so that the call itself says so.
CREATE OR REPLACE FUNCTION spoor._event_columns_read(source regclass, given jsonb, version spoor._model_versions)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    present text[] := spoor._column_names(source);
    sessions regclass := given ->> 'sessions';
    recorded jsonb := (spoor._session_output(sessions)).columns;
    taken text[] := ARRAY[given ->> 'actor', given ->> 'ts', given ->> 'event', given ->> 'duration'];
    part text;
    named jsonb;
BEGIN
    FOREACH part IN ARRAY '{id, actor, ts, event, duration}'::text[] LOOP
        named := coalesce(nullif(given -> part, '""'), version.settings -> part, given -> part);
        IF part = 'event' AND named = 'null' THEN
            named := version.settings -> part;   -- No model does without its events.
        END IF;
        IF part = 'id' AND given ->> 'id' IS NOT DISTINCT FROM '' AND (named #>> '{}' = ANY(present)) IS NOT TRUE
           -- Rows are joined to their sessions by the columns that the sessions have.
           OR part = ANY(spoor._column_names(sessions)) AND (named #>> '{}' = ANY(present)) IS NOT TRUE THEN
            named := '""';
        END IF;
        IF named <> '""' THEN
            RETURN NEXT named #>> '{}';
        ELSIF named = '""' AND recorded ->> part = ANY(present) AND NOT (part = 'event' AND part = ANY(present)) THEN
            RETURN NEXT recorded ->> part;
        ELSIF named = '""' AND (sessions IS NOT NULL OR NOT given ? 'basket') THEN
            RETURN QUERY SELECT unnest(spoor._likely_columns(source, part, taken));
        END IF;
    END LOOP;
END
$$;

-- The columns that other arguments, or the model's settings, name.
CREATE OR REPLACE FUNCTION spoor._other_columns_read(source regclass, given jsonb, version spoor._model_versions)
RETURNS SETOF text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(nullif(given ->> argument, ''), nullif(version.settings ->> argument, ''),
                    CASE WHEN argument = 'session' AND (given ? argument OR version.settings ? argument) THEN argument END)
    FROM unnest('{key, session, basket, item, customer, fold, segment, truth, counts, frequency}'::text[]) AS argument
    WHERE given ->> 'sessions' IS NULL OR argument NOT IN ('session', 'basket')
    -- A model that is only applied needs none of what taught it, but bots are also judged by their labels.
    UNION ALL SELECT coalesce(given ->> argument, CASE WHEN NOT given ? 'output' OR version.kind = 'bots'
                                                       THEN version.settings ->> argument END)
    FROM unnest('{label, labels, weights, groups}'::text[]) AS argument
    UNION ALL SELECT jsonb_array_elements_text(version.parameters -> 'features') WHERE version.kind = 'bkm'
    UNION ALL SELECT unnest(features) FROM jsonb_to_record(given) AS named (features text[]) WHERE given ? 'label'
    -- A classifier without features chooses among the numbers, strings, enums, booleans and arrays.
    UNION ALL SELECT attname FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    WHERE attrelid = source AND given ? 'label' AND given -> 'features' = 'null' AND typcategory IN ('N', 'S', 'E', 'B', 'A')
$$;

-- Whether finding sessions may read statements' values and tags.
CREATE OR REPLACE FUNCTION spoor._may_read_statements(source regclass, given jsonb, version spoor._model_versions)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN version.kind = 'sessions' THEN version.parameters ->> 'method' NOT IN ('timeout', 'entropy', 'hidden')
            OR given ->> 'level' = '2' AND version.summary @> '{"finds_requests": true}'
        -- These options select a method that cuts.
        WHEN NOT given ? 'timeout' OR jsonb_strip_nulls(given) ?| '{timeout, smoothing, rule, threshold, expected_sessions}' THEN FALSE
        WHEN given ->> 'method' <> 'auto' THEN given ->> 'method' NOT IN ('timeout', 'entropy', 'hidden')
        ELSE spoor._holds_statements(spoor._find_events(
            source, given ->> 'id', given ->> 'actor', given ->> 'ts', given ->> 'event', needs => '{}', ts_unit => 's'))
    END
$$;

-- The columns of a loaded log that are used without being named.
CREATE OR REPLACE FUNCTION spoor._log_columns_read(source regclass, given jsonb, version spoor._model_versions)
RETURNS SETOF text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT unnest('{id, ts, actor, event, ip, method, path, status, referrer, user_agent, bytes, forwarded}'::text[])
    WHERE given ? 'ranges' OR version.kind = 'bots'
    UNION ALL SELECT attname FROM pg_attribute
    WHERE attrelid = source AND has_column_privilege(source, attnum, 'SELECT') AND attname = ANY(CASE
        WHEN given ?& '{sessions, duration}'
            THEN '{raw, parameters, tags, duration_ms, db_user, database, application, plan_ms, failed}'::name[]
        WHEN (SELECT spoor._may_read_statements(source, given, version))
            THEN '{raw, parameters, tags, duration_ms, db_user, database, application}' END)
$$;

CREATE OR REPLACE FUNCTION spoor._columns_read(
    argument text, relation regclass, given jsonb, version spoor._model_versions
)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_source(relation);
    IF argument IN ('source', 'development', 'holdout') THEN
        RETURN QUERY SELECT spoor._event_columns_read(relation, given, version)
            UNION SELECT spoor._other_columns_read(relation, given, version)
            UNION SELECT spoor._log_columns_read(relation, given, version);
    ELSIF argument = 'sessions' AND (spoor._session_output(relation)).output IS NULL THEN
        RETURN QUERY SELECT unnest('{session, confidence}'::text[] || CASE
            WHEN 'id' = ANY(spoor._column_names(relation)) THEN '{id}' ELSE '{actor, ts, event}' END::text[]);
    ELSIF argument = 'ranges' THEN
        RETURN QUERY SELECT unnest('{name, network, genuine}'::text[]);
    ELSE
        RETURN QUERY SELECT unnest(spoor._column_names(relation));
    END IF;
END
$$;

-- The columns that a copy of a log needs, if only empty, to be known as that kind of log.
CREATE OR REPLACE FUNCTION spoor._telling_columns(source regclass)
RETURNS text[]
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE spoor._table_kind(source)
                WHEN 'access log' THEN '{ip, method, path, status, user_agent}'
                WHEN 'query log' THEN '{actor, ts, event, raw, duration_ms}' || ARRAY(
                    SELECT name FROM unnest(spoor._column_names(source)) AS name WHERE name = 'malformed')
                ELSE '{}' END::text[]
$$;
