-- Counting n-grams. A sequence is an actor's events, split wherever the labels, the boundary
-- words or the key show a boundary.

-- The start of a sequence, its end, and any event that the model has not seen, as tokens.
CREATE OR REPLACE FUNCTION spoor._special_tokens()
RETURNS TABLE (token integer, event text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ VALUES (-1, '<s>'), (-2, '</s>'), (0, '<unk>') $$;

-- A work table of (run, ends, count): each run of `size` events, as twice the token plus 1 if
-- the event starts a sequence, and whether its newest event ends one.
CREATE OR REPLACE FUNCTION spoor._count_runs(
    version_id bigint, source regclass, settings jsonb, size integer, engine text
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    numbered record := spoor._with_integer_ids(source, settings);
    runs regclass;
BEGIN
    IF numbered.work_table IS NOT NULL THEN
        runs := spoor._count_runs(version_id, numbered.source, numbered.settings, size, engine);
        PERFORM spoor._drop_tables(numbered.work_table);
        RETURN runs;
    ELSIF engine = 'python' THEN
        runs := spoor._work_table('SELECT NULL::integer[] AS run, TRUE AS ends, 0::bigint AS count LIMIT 0');
        PERFORM spoor._py_count_ngrams(
            version_id, settings, source::text, spoor._stream_columns(source, settings), size, runs::text);
        RETURN runs;
    END IF;
    RETURN spoor._work_table(format($sql$
        WITH coded AS (
            SELECT actor, seconds, id,
                   2 * token + (%s > 0 OR label <> lag(label) OVER stream IS TRUE)::integer AS code
            FROM (%s) AS gaps
            WINDOW stream AS (PARTITION BY actor ORDER BY seconds, id)
        ), runs AS (
            SELECT ARRAY[%s] AS run, lead(code, 1, 1) OVER stream & 1 = 1 AS ends
            FROM coded
            WINDOW stream AS (PARTITION BY actor ORDER BY seconds, id)
        )
        SELECT run, ends, count(*) FROM runs GROUP BY run, ends
    $sql$,
    spoor._mark_expression(settings, 'training'),
    spoor._gaps_query(spoor._tokens_query(spoor._events_query(source, settings), version_id), settings),
    (SELECT string_agg(format('lag(code, %s, 0) OVER stream', back), ', ' ORDER BY back DESC)
     FROM generate_series(0, size - 1) AS back)));
END
$$;

-- A work table of (gram, count) for every order up to `size`: the source's counts plus those
-- that the version `earlier` holds.
CREATE OR REPLACE FUNCTION spoor._count_ngrams(
    version_id bigint, source regclass, settings jsonb, size integer, engine text, earlier bigint DEFAULT NULL
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    runs regclass;
    counts regclass;
BEGIN
    runs := CASE WHEN spoor._is_sharded_by_actor(source, settings)
                      OR settings ->> 'actor' IS NOT NULL AND spoor._can_regroup(source)
                 THEN spoor._count_runs_on_shards(version_id, source, settings, size, engine)
                 ELSE spoor._count_runs(version_id, source, settings, size, engine) END;
    counts := spoor._work_table(format($sql$
        WITH trimmed AS MATERIALIZED (
            SELECT CASE %3$s ELSE ARRAY[%4$s] END AS gram, ends, count FROM %1$s
        ), longest AS (
            SELECT gram, count FROM trimmed
            UNION ALL
            SELECT gram || -2, count FROM trimmed WHERE ends
        ), counts AS (
            SELECT gram[cardinality(gram) - k + 1:] AS gram, count
            FROM longest JOIN generate_series(1, %2$s) AS k ON k <= cardinality(gram)
            UNION ALL
            SELECT gram, count FROM spoor._ngrams WHERE version_id = %5$L::bigint AND count > 0
        )
        SELECT gram, sum(count)::bigint AS count FROM counts GROUP BY gram
    $sql$, runs, size,
    (SELECT string_agg(format('WHEN run[%s] & 1 = 1 THEN ARRAY[-1, %s]', start, tokens), ' ' ORDER BY start DESC)
     FROM generate_series(1, size) AS start,
          LATERAL (SELECT string_agg(format('run[%s] / 2', i), ', ' ORDER BY i)
                   FROM generate_series(start, size) AS i) AS suffix (tokens)),
    (SELECT string_agg(format('run[%s] / 2', i), ', ' ORDER BY i) FROM generate_series(1, size) AS i),
    earlier));
    PERFORM spoor._drop_tables(runs);
    RETURN counts;
END
$$;
