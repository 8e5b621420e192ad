-- Whether a table is unlike the rows that a model was trained on. Each kind of model gives pairs of shares, one from
-- training and one from the table, and one test judges them all.

-- On the scale of 2 asin(sqrt(share)), chance moves every share alike: by 1 / sqrt(cases). A feature has drifted if a
-- share has moved by 0.25 there (from 50% to 62%, or from 0 to 1.6%), and by more than chance would move any of them
-- once in a hundred times. Anscombe's 3/8 keeps that true of few cases.
CREATE OR REPLACE FUNCTION spoor._judged_shifts(shifts spoor._shift[])
RETURNS TABLE (feature text, distance double precision, drifted boolean)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT feature, round(max(abs(share - trained_share))::numeric, 6)::float8, bool_or(
        2 * abs(asin(sqrt(share)) - asin(sqrt(trained_share))) > 0.25
        AND 2 * abs(asin(sqrt((share * cases + 0.375) / (cases + 0.75)))
                    - asin(sqrt((trained_share * trained_cases + 0.375) / (trained_cases + 0.75))))
            > sqrt(2 * ln(25 * greatest(cardinality(shifts), 1)) * (1 / cases + 1 / trained_cases)))
    FROM unnest(shifts) WHERE cases > 0 AND trained_cases > 0 AND share + trained_share IS NOT NULL
    GROUP BY feature ORDER BY 3 DESC, 2 DESC, 1
$$;

-- For each feature: the share of NULLs and, among the other values, that of each level or that up to each bin.
-- A level that training saw only once stands for the unknown ones, which any fresh sample has. Fewer are no drift.
CREATE OR REPLACE FUNCTION spoor._shifts_of_bkm(version spoor._model_versions, source regclass, sessions regclass)
RETURNS spoor._shift[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    bkm spoor._bkm := spoor._bkm_parsed(version.parameters);
    fresh spoor._bkm_histogram[];
    seen_once integer[] := ARRAY(
        SELECT level FROM unnest(bkm.clusters), unnest(tallies) WITH ORDINALITY AS cell (tally, level)
        WHERE weight > 0 GROUP BY level HAVING sum(tally * members / weight) < 1.5);
BEGIN
    IF bkm.profile IS NULL THEN
        RETURN NULL;
    END IF;
    fresh := spoor._bkm_histograms(
        spoor._bkm_profile_cells(spoor._bkm_drawn_rows(source, bkm, only_labelled => FALSE), bkm), bkm.profile);
    RETURN ARRAY(
        WITH sides AS (
            SELECT feature, CASE WHEN width IS NULL AND bin = ANY(seen_once) THEN 0 ELSE bin END AS bin,
                   size AS trained, 0 AS seen
            FROM unnest(bkm.profile), unnest(bins, sizes) AS cell (bin, size)
            UNION ALL
            SELECT feature, bin, 0, size FROM unnest(fresh), unnest(bins, sizes) AS cell (bin, size)
        ), cells AS (
            SELECT name, form, bin, sum(trained)::float8 AS trained, sum(seen)::float8 AS seen
            FROM sides JOIN spoor._bkm_profiled(bkm) ON j = feature GROUP BY name, form, bin
        ), counts (name, trained, trained_cases, seen, cases) AS (
            SELECT name, coalesce(sum(trained) FILTER (WHERE bin IS NULL), 0), sum(trained),
                   coalesce(sum(seen) FILTER (WHERE bin IS NULL), 0), sum(seen)
            FROM cells GROUP BY name
            UNION ALL
            SELECT name, CASE form WHEN 'number' THEN sum(trained) OVER up_to ELSE trained END, sum(trained) OVER whole,
                   CASE WHEN form = 'number' THEN sum(seen) OVER up_to
                        WHEN bin = 0 THEN greatest(
                            seen, trained / nullif(sum(trained) OVER whole, 0) * sum(seen) OVER whole)
                        ELSE seen END, sum(seen) OVER whole
            FROM cells WHERE bin IS NOT NULL WINDOW whole AS (PARTITION BY name), up_to AS (whole ORDER BY bin)
        )
        SELECT (name, trained / trained_cases, trained_cases, seen / cases, cases)::spoor._shift
        FROM counts WHERE trained_cases > 0 AND cases > 0);
END
$$;

-- The share of events that `known`, a query of (event), lacks. It counts only if it is above the `expected` one.
-- The events of one visit are much alike, so ten count as one case.
CREATE OR REPLACE FUNCTION spoor._shift_of_unknown_events(
    events spoor._event_source, known text, expected double precision, trained double precision
)
RETURNS spoor._shift
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    shift spoor._shift;
BEGIN
    EXECUTE format($sql$
        SELECT 'unknown events', $1, $2 / 10,
               greatest(sum(size) FILTER (WHERE known.event IS NULL) / sum(size), $1), sum(size) / 10
        FROM (SELECT event, count(*) AS size FROM (%s) AS events GROUP BY event) AS seen
        LEFT JOIN (%s) AS known USING (event)
    $sql$, spoor._events_query(events), known) INTO shift USING least(expected, 1), trained;
    RETURN shift;
END
$$;

-- How surprising an event is after the one before it, as bits / (bits + 4). Each training event is judged as if it
-- had not been counted, so that it is as new as the source's. Where training cut sequences at boundaries, which a
-- source need not mark, the event before is ignored.
CREATE OR REPLACE FUNCTION spoor._shift_of_surprisal(version spoor._model_versions, events spoor._event_source)
RETURNS spoor._shift
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    uses_pairs boolean := (version.parameters -> 'order')::integer > 1 AND version.kind = 'ngrams'
        AND NOT jsonb_strip_nulls(version.settings) ?| '{labels, start_words, end_words, key}';
    shift spoor._shift;
BEGIN
    EXECUTE spoor._fill($sql$
        WITH trained AS MATERIALIZED (
            SELECT CASE WHEN $2 THEN gram[1] ELSE 0 END AS earlier, token, count::float8
            FROM spoor._ngrams_of($1) WHERE cardinality(gram) = 1 + $2::integer AND token > 0
        ), fresh AS (
            SELECT earlier, token, count(*) FROM (
                SELECT CASE WHEN $2 THEN lag(token, 1, -1) OVER (PARTITION BY actor ORDER BY seconds, id) ELSE 0 END
                           AS earlier, token
                FROM ({tokens}) AS tokens) AS pairs
            GROUP BY earlier, token
        ), sides AS (
            SELECT earlier, token, count, count AS trained, 1 AS own FROM trained
            UNION ALL SELECT earlier, token, count, 0, 0 FROM fresh
        ), scored AS (
            SELECT own, count, -ln(
                (sum(trained) OVER (PARTITION BY earlier, token) - own
                 + (sum(trained) OVER (PARTITION BY token) - own + 0.5) / (sum(trained) OVER () + 1))
                / (sum(trained) OVER (PARTITION BY earlier) - own + 1)) / ln(2::float8) AS bits
            FROM sides
        ), means AS (
            SELECT own, sum(count * bits / (bits + 4)) / sum(count) AS share, sum(count) / 10 AS cases
            FROM scored GROUP BY own
        )
        SELECT 'surprisal', old.share, old.cases, new.share, new.cases
        FROM means AS old, means AS new WHERE old.own = 1 AND new.own = 0
    $sql$, 'tokens', spoor._tokens_query(spoor._sequences_query(events, NULL), version.id))
    INTO shift USING version.id, uses_pairs;
    RETURN shift;
END
$$;

-- New events are to be expected about as often as training saw an event only once (Good and Turing). A model that
-- keeps no counts cannot have seen more of those than it knows events.
CREATE OR REPLACE FUNCTION spoor._shifts_of_streams(version spoor._model_versions, source regclass, sessions regclass)
RETURNS spoor._shift[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    known text := format('SELECT event FROM spoor._whole_vocabulary(%s)', version.id);
    trained float8 := coalesce((spoor._ngram_summary(version.id)).events,
                               (version.summary ->> 'sampled')::bigint, spoor._rows_in_summary(version.summary));
    events spoor._event_source;
BEGIN
    IF spoor._last_token(version.id) = 0 OR version.settings ->> 'event' IS NULL THEN
        RETURN NULL;
    END IF;
    events := spoor._ngram_events(spoor._whole_stream_model(version), source, sessions);
    IF (spoor._ngram_summary(version.id)).events IS NULL THEN
        RETURN ARRAY[spoor._shift_of_unknown_events(events, known, spoor._last_token(version.id) / trained, trained)];
    END IF;
    RETURN ARRAY[spoor._shift_of_surprisal(version, events), spoor._shift_of_unknown_events(events, known, (
        SELECT coalesce(sum(grams), 0) / trained FROM spoor._ngram_totals
        WHERE version_id = version.id AND size = 1 AND times = 1), trained)];
END
$$;

-- Events without a vector are to be expected as often as in training, had it lacked one event.
CREATE OR REPLACE FUNCTION spoor._shifts_of_embeddings(
    version spoor._model_versions, source regclass, sessions regclass
)
RETURNS spoor._shift[]
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY[spoor._shift_of_unknown_events(
        spoor._find_events(source, actor => NULL, event => version.settings ->> 'event', needs => '{event}'),
        format('SELECT event FROM spoor._embeddings WHERE version_id = %s', version.id),
        1 - used / nullif(events - unusable, 0) + coalesce(barely_kept / total, 0), total)]
    FROM jsonb_to_record(version.summary) AS summary (events float8, unusable float8, used float8, min_count integer),
         LATERAL (SELECT sum(count)::float8 AS total, sum(count) FILTER (WHERE count <= min_count) AS barely_kept
                  FROM spoor._embeddings WHERE version_id = version.id) AS counts
$$;

-- NULL for a model that keeps nothing to compare with. `columns` names those that differ from the model's.
CREATE OR REPLACE FUNCTION spoor._shifts(model text, source regclass, sessions regclass, columns jsonb)
RETURNS spoor._shift[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._current_version(model, NULL);
    shifts spoor._shift[];
BEGIN
    PERFORM spoor._check_source(source);
    version.settings := version.settings || columns;
    IF spoor._drift_function(version.kind) IS NOT NULL THEN
        EXECUTE format('SELECT %s($1, $2, $3)', spoor._drift_function(version.kind)) INTO shifts
        USING version, source, sessions;
    END IF;
    RETURN shifts;
END
$$;

CREATE OR REPLACE FUNCTION spoor.drift(model text, source regclass, sessions regclass DEFAULT NULL)
RETURNS TABLE (feature text, distance double precision, drifted boolean)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    shifts spoor._shift[] := spoor._shifts(model, source, sessions, '{}');
BEGIN
    IF shifts IS NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('model %L keeps no profile of the rows that it was trained on', model),
            HINT = 'Classifiers, n-grams, embeddings and session models that learn their events do. '
                   'Train a classifier from before release 0.3.0 again.';
    END IF;
    RETURN QUERY SELECT * FROM spoor._judged_shifts(shifts);
END
$$;
COMMENT ON FUNCTION spoor.drift IS
'Compares a table with the rows that a model was trained on: a classifier by each feature, and a model of events by
unknown events and surprisal. distance, from 0 to 1, is the largest change in a share of the rows. drifted says that
a change is both large and beyond chance. sessions is for a model that was trained on them.';

-- What has drifted in the source of a job that applies a model, as a sentence, or NULL.
CREATE OR REPLACE FUNCTION spoor._drift_of_job(job spoor._jobs)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 'the source is unlike the model''s training rows in ' || string_agg(feature, ', ')
    FROM spoor._judged_shifts(spoor._shifts(
        job.arguments ->> 'model', (job.arguments ->> 'source')::regclass, (job.arguments ->> 'sessions')::regclass,
        (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(job.arguments)
         WHERE key IN ('id', 'actor', 'ts', 'event') AND value <> '""')))
    WHERE drifted
$$;
