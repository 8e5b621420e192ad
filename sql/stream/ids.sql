-- Event ids: unique, and stood in for by integers where they are of another type.

-- An id that more than one row has, in whichever shards.
CREATE OR REPLACE FUNCTION spoor._repeated_id_on_shards(source regclass, id text)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ids record := spoor._regrouped(source, spoor._fill(
        'SELECT {key} AS key, {id} AS id FROM {source} WHERE {id} IS NOT NULL',
        'key', spoor._key_expression(source, id), 'id', quote_ident(id), 'source', source::text), 'key');
    repeated text;
BEGIN
    EXECUTE format('SELECT min(id::text) FROM (SELECT id FROM %s GROUP BY key, id HAVING count(*) > 1) AS repeats',
                   ids.item) INTO repeated;
    PERFORM spoor._drop_tables(ids.work);
    RETURN repeated;
END
$$;

CREATE OR REPLACE FUNCTION spoor._check_unique_ids(source regclass, id text, engine text, part_of regclass DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    repeated text;
BEGIN
    IF id IS NULL OR EXISTS (
        SELECT FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        JOIN pg_class c ON c.oid = i.indrelid AND (c.relkind = 'p' OR NOT c.relhassubclass)
        WHERE i.indrelid = source AND a.attname = id
          AND i.indisunique AND i.indisvalid AND i.indnkeyatts = 1 AND i.indpred IS NULL
    ) THEN
        RETURN;
    ELSIF spoor._is_distributed(source) THEN
        repeated := spoor._repeated_id_on_shards(source, id);
    ELSIF engine = 'python' AND spoor._is_integer(spoor._column_type(source, id)) THEN
        repeated := spoor._kernel('sessions.streams.repeated_id',
                                  jsonb_build_object('source', source, 'column', quote_ident(id))) #>> '{}';
    ELSE
        -- Counting is much quicker than grouping, which is left to name the id.
        EXECUTE spoor._fill($sql$
            SELECT (SELECT min(id::text)
                    FROM (SELECT {id} AS id FROM {source} GROUP BY 1 HAVING count(*) > 1) AS repeats)
            FROM {source} WHERE {id} IS NOT NULL HAVING count(DISTINCT {key}) < count(*)
        $sql$, 'id', quote_ident(id), 'source', source::text, 'key', spoor._group_expression(source, id)) INTO repeated;
    END IF;
    IF repeated IS NOT NULL THEN
        RAISE unique_violation USING
            MESSAGE = format('%s has more than one row with %I = %s', coalesce(part_of, source), id, repeated),
            HINT = 'Name a column that is unique with id => ..., or pass id => NULL to do without.';
    END IF;
END
$$;

-- Whether an _events_query's `id` is its `own_id`, and so gives the order of ties.
CREATE OR REPLACE FUNCTION spoor._has_integer_ids(events spoor._event_source)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN events.id IS NULL THEN TRUE
        ELSE spoor._is_integer(spoor._column_type(events.source, events.id)) END
$$;

-- The source's columns that say which event an output's row is about, and their names in the output.
CREATE OR REPLACE FUNCTION spoor._identity_columns(events spoor._event_source, OUT columns text[], OUT names text[])
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(own ORDER BY place), array_agg(name ORDER BY place)
    FROM unnest(ARRAY[events.id, events.actor, events.ts, events.event], '{id, actor, ts, event}'::text[])
         WITH ORDINALITY AS parts (own, name, place)
    WHERE own IS NOT NULL AND (name = 'id' OR events.id IS NULL)
$$;

-- What an engine reads: `query` for SQL, and `source` with the expressions in `columns` for a kernel.
-- The engines know only integer ids and single local tables, so anything else is copied to `work_table`.
-- There `id` sorts as the source's does, `number` is the id or its hash, and
-- the `carried` columns and the `extras` are kept as _sequences_query names them.
CREATE OR REPLACE FUNCTION spoor._engine_input(
    events spoor._event_source, cuts spoor._known_cuts, carried text[] DEFAULT '{}', extras jsonb DEFAULT NULL,
    OUT source regclass, OUT columns jsonb, OUT query text, OUT work_table regclass
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    part record := spoor._event_expressions(events);
    is_integer boolean := spoor._has_integer_ids(events);
BEGIN
    columns := jsonb_strip_nulls(to_jsonb(spoor._cut_expressions(events, cuts)) || jsonb_build_object(
        'id', part.id, 'actor', CASE WHEN events.sessions IS NULL THEN part.actor ELSE 'session' END,
        'seconds', part.seconds, 'event', part.event, 'usable', part.usable,
        'duration', 'coalesce(' || part.duration_ms || ' / 1000, 0)')) || coalesce(extras, '{}');
    IF is_integer AND events.id IS NOT NULL AND events.sessions IS NULL
        AND NOT spoor._is_distributed(events.source) THEN
        source := events.source;
        query := spoor._sequences_query(events, cuts);
        IF events.ts IS NOT NULL THEN
            columns := columns || jsonb_build_object(
                'ts', quote_ident(events.ts), 'ts_type', spoor._column_type(source, events.ts));
        END IF;
    ELSE
        SELECT spoor._work_table(format('SELECT %s AS id, id AS number, %s FROM (%s) AS events',
                   CASE WHEN is_integer THEN 'id' ELSE 'dense_rank() OVER (ORDER BY own_id)' END,
                   concat_ws(', ', 'actor, seconds, duration, event, label, words, key, usable',
                             spoor._for_each('carried_%s', cardinality(carried)),
                             (SELECT string_agg(name, ', ') FROM jsonb_object_keys(extras) AS name)),
                   spoor._sequences_query(events, cuts, carried, extras))),
               jsonb_object_agg(name, name)
        INTO work_table, columns FROM jsonb_object_keys(columns) AS name;
        source := work_table;
        query := format('SELECT * FROM %s WHERE usable', work_table);
    END IF;
    columns := columns || jsonb_strip_nulls(jsonb_build_object('ts_marks', events.ts_marks, 'words_in', cuts.words_in));
END
$$;
