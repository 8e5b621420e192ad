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
    -- A part is given as a column's name, as NULL for none, or as '' for the call to find its column.
    no_column CONSTANT jsonb := 'null';
    to_be_found CONSTANT jsonb := '""';
    part text;
    choice jsonb;
BEGIN
    FOREACH part IN ARRAY '{id, actor, ts, event, duration}'::text[] LOOP
        -- The call's choice comes before the model's, but no model does without its events.
        choice := coalesce(nullif(given -> part, to_be_found), version.settings -> part, given -> part);
        IF part = 'event' AND choice = no_column THEN
            choice := version.settings -> part;
        END IF;
        -- Even where that names no column of this source, the call looks for an id if it was not given one, and for
        -- the columns by which rows are joined to their sessions.
        IF (choice #>> '{}' = ANY(present)) IS NOT TRUE
           AND (part = 'id' AND given -> 'id' = to_be_found OR part = ANY(spoor._column_names(sessions))) THEN
            choice := to_be_found;
        END IF;

        IF choice IS DISTINCT FROM to_be_found THEN
            RETURN QUERY SELECT choice #>> '{}' WHERE choice IS NOT NULL;
        -- The column that the sessions were found from, unless the source has one named event.
        ELSIF recorded ->> part = ANY(present) AND NOT (part = 'event' AND 'event' = ANY(present)) THEN
            RETURN NEXT recorded ->> part;
        -- A table of baskets is read as events only together with sessions.
        ELSIF sessions IS NOT NULL OR NOT given ? 'basket' THEN
            RETURN QUERY SELECT unnest(spoor._likely_columns(source, part, taken));
        END IF;
    END LOOP;
END
$$;

-- The columns that other arguments, or the model's settings, name.
CREATE OR REPLACE FUNCTION spoor._named_columns_read(given jsonb, version spoor._model_versions)
RETURNS SETOF text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(nullif(given ->> argument, ''), nullif(version.settings ->> argument, ''))
    FROM unnest('{key, session, basket, item, customer, fold, segment, truth, counts, frequency}'::text[]) AS argument
    WHERE given ->> 'sessions' IS NULL OR argument NOT IN ('session', 'basket')
    UNION ALL
    SELECT 'session' WHERE given ->> 'sessions' IS NULL AND (given ? 'session' OR version.settings ? 'session')
        AND coalesce(nullif(given ->> 'session', ''), nullif(version.settings ->> 'session', '')) IS NULL
    UNION ALL
    -- A model that is only applied needs none of its labels, but bots are also judged by them.
    SELECT coalesce(given ->> argument,
                    CASE WHEN NOT given ? 'output' OR version.kind = 'bots' THEN version.settings ->> argument END)
    FROM unnest('{label, labels, weights, groups}'::text[]) AS argument
    UNION ALL
    SELECT unnest(details) FROM jsonb_to_record(given) AS named (details text[])
    UNION ALL
    SELECT unnest(spoor._bkm_columns(jsonb_populate_record(NULL::spoor._bkm, version.parameters)))
    WHERE version.kind = 'bkm'
$$;

-- The features that are named, or else every column of a type that a classifier can use.
CREATE OR REPLACE FUNCTION spoor._features_read(source regclass, given jsonb)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(features, ARRAY(
        SELECT attname::text FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = source AND (typcategory IN ('N', 'S', 'E', 'B', 'A', 'D') OR t.oid = 'jsonb'::regtype)))
    FROM jsonb_to_record(given) AS named (features text[])
$$;

-- Whether finding sessions may read statements' values and tags.
CREATE OR REPLACE FUNCTION spoor._may_read_statements(source regclass, given jsonb, version spoor._model_versions)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN version.kind = 'sessions' THEN spoor._spans_actors(version.parameters)
            OR (given ->> 'level' = '2' AND version.summary @> '{"finds_requests": true}')
        WHEN given ->> 'method' <> 'auto' THEN (spoor._session_method_named(given ->> 'method')).spans_actors
        -- These options select a method that cuts.
        WHEN jsonb_strip_nulls(given) ?| '{timeout, smoothing, rule, threshold, expected_sessions}' THEN FALSE
        ELSE spoor._holds_statements(spoor._find_events(
            source, given ->> 'id', given ->> 'actor', given ->> 'ts', given ->> 'event',
            needs => '{}', ts_unit => 's'))
    END
$$;

-- The columns that a call uses without their being named. `reads` is what its function declares.
CREATE OR REPLACE FUNCTION spoor._unnamed_columns_read(
    source regclass, reads text, given jsonb, version spoor._model_versions
)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    of_requests CONSTANT text[] :=
        '{id, ts, actor, event, ip, method, path, status, referrer, user_agent, bytes, forwarded}';
    of_links CONSTANT text[] := '{raw, parameters, tags, duration_ms, db_user, database, application, failed}';
    wanted text[];
BEGIN
    IF reads = 'requests' OR version.kind = 'bots' THEN
        wanted := of_requests;
    ELSIF reads = 'statements' THEN
        wanted := of_links || '{plan_ms, prepared, error}';
    ELSIF reads = 'features' THEN
        wanted := spoor._features_read(source, given);
    ELSIF reads = 'boundaries' OR version.kind = 'sessions' THEN
        wanted := CASE WHEN spoor._may_read_statements(source, given, version) THEN of_links END;
    END IF;
    RETURN QUERY
    SELECT attname::text FROM pg_attribute
    WHERE attrelid = source AND attname = ANY(wanted) AND has_column_privilege(source, attnum, 'SELECT');
END
$$;

-- The columns of the table that is passed as `argument`.
CREATE OR REPLACE FUNCTION spoor._columns_read(
    argument text, relation regclass, reads text, given jsonb, version spoor._model_versions
)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_source(relation);
    IF argument IN ('source', 'development', 'holdout') THEN
        RETURN QUERY SELECT spoor._event_columns_read(relation, given, version)
            UNION SELECT spoor._named_columns_read(given, version)
            UNION SELECT spoor._unnamed_columns_read(relation, reads, given, version);
    ELSIF argument = 'sessions' AND (spoor._session_output(relation)).output IS NULL THEN
        RETURN QUERY SELECT unnest('{session, confidence}'::text[] || CASE
            WHEN 'id' = ANY(spoor._column_names(relation)) THEN '{id}' ELSE '{actor, ts, event}' END::text[]);
    ELSIF argument = 'requests' THEN
        RETURN QUERY SELECT unnest('{event, method, status, started_at, duration_ms}'::text[]);
    ELSIF argument = 'ranges' THEN
        RETURN QUERY SELECT unnest('{name, network, genuine}'::text[]);
    ELSE
        RETURN QUERY SELECT unnest(spoor._column_names(relation));
    END IF;
END
$$;

-- The columns that a copy of a log needs, if only empty, to be known as that kind of log.
CREATE OR REPLACE FUNCTION spoor._columns_of_its_kind(source regclass)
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
