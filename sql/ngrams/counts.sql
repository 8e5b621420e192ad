-- Counting n-grams. A sequence is a session or an actor's events, split wherever the labels, the boundary
-- words or the key show a boundary.

-- The start of a sequence, its end, and any event that the model has not seen, as tokens.
CREATE OR REPLACE FUNCTION spoor._special_tokens()
RETURNS TABLE (token integer, event text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ VALUES (-1, '<s>'), (-2, '</s>'), (0, '<unk>') $$;

-- A work table of (run, ends, count): each run of `size` events, as twice the token plus 1 if
-- the event starts a sequence, and whether its newest event ends one.
CREATE OR REPLACE FUNCTION spoor._count_runs(
    version_id bigint, events spoor._event_source, cuts spoor._known_cuts, size integer, engine text
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off   -- The statistics do not know of a new version's vocabulary.
AS $$
DECLARE
    input record := spoor._engine_input(events, cuts);
    runs regclass := spoor._work_table(CASE engine
        WHEN 'python' THEN 'SELECT NULL::integer[] AS run, TRUE AS ends, 0::bigint AS count LIMIT 0' ELSE format($sql$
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
    spoor._mark_expression(cuts, 'training'),
    spoor._gaps_query(spoor._tokens_query(input.query, version_id), events, cuts),
    (SELECT string_agg(format('lag(code, %s, 0) OVER stream', back), ', ' ORDER BY back DESC)
     FROM generate_series(0, size - 1) AS back)) END);
BEGIN
    IF engine = 'python' THEN
        PERFORM spoor._kernel('sessions.routines.count_ngrams', jsonb_build_object(
            'version_id', version_id, 'source', input.source, 'columns', input.columns, 'order', size, 'target', runs));
    END IF;
    RETURN runs;
END
$$;

-- A work table of (gram, count) for every order up to `size`.
CREATE OR REPLACE FUNCTION spoor._count_ngrams(
    version_id bigint, events spoor._event_source, cuts spoor._known_cuts, size integer, engine text
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    runs regclass;
BEGIN
    runs := CASE WHEN spoor._is_sharded_by_actor(events)
                      OR events.actor IS NOT NULL AND events.sessions IS NULL AND spoor._can_regroup(events.source)
                 THEN spoor._count_runs_on_shards(version_id, events, cuts, size, engine)
                 ELSE spoor._count_runs(version_id, events, cuts, size, engine) END;
    RETURN spoor._work_table(spoor._fill($sql$
        WITH trimmed AS MATERIALIZED (
            SELECT CASE {when_a_sequence_starts} ELSE ARRAY[{whole_run}] END AS gram, ends, count FROM {runs}
        ), longest AS (
            SELECT gram, count FROM trimmed
            UNION ALL
            SELECT gram || -2, count FROM trimmed WHERE ends
        ), counts AS (
            SELECT gram[cardinality(gram) - k + 1:] AS gram, count
            FROM longest JOIN generate_series(1, {size}) AS k ON k <= cardinality(gram)
        )
        SELECT gram, sum(count)::bigint AS count FROM counts GROUP BY gram
    $sql$, 'runs', runs::text, 'size', size::text, 'when_a_sequence_starts',
    (SELECT string_agg(format('WHEN run[%s] & 1 = 1 THEN ARRAY[-1, %s]', start, tokens), ' ' ORDER BY start DESC)
     FROM generate_series(1, size) AS start,
          LATERAL (SELECT string_agg(format('run[%s] / 2', i), ', ' ORDER BY i)
                   FROM generate_series(start, size) AS i) AS suffix (tokens)),
    'whole_run', spoor._for_each('run[%1$s] / 2', size)));
END
$$;
