-- Which settings to try, and which of them wins.

-- Whether validation may weigh the features, take a full covariance and calibrate.
CREATE OR REPLACE FUNCTION spoor._bkm_is_tuned(settings jsonb)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT NOT (settings @> '{"classic": true}' OR settings ?& '{k, variance_floor, shrinkage}') $$;

-- What may be tried, simplest first. `correlation` is the share of its correlations that a cluster keeps.
CREATE OR REPLACE FUNCTION spoor._bkm_candidates(bkm spoor._bkm, settings jsonb, labels text[])
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH regularisations AS (
        SELECT coalesce(bkm.variance_floor, variance_floor) AS variance_floor,
               coalesce(bkm.shrinkage, shrinkage) AS shrinkage, correlation, min(turn) AS turn
        FROM (VALUES (1, 0.03, 0.3, 0), (2, 0, 0.05, 0), (3, 0.4, 0.7, 0), (4, 0, 0, 0),
                     (5, 0.03, 0.3, 0.95), (6, 0, 0.02, 0.99), (7, 0.3, 0.7, 0.99), (8, 0.01, 0.9, 0.95)
        ) AS tried (turn, variance_floor, shrinkage, correlation)
        WHERE correlation = 0 OR settings ->> 'covariance' = 'full'
           OR settings ->> 'covariance' = 'auto' AND spoor._bkm_is_tuned(settings)
        GROUP BY 1, 2, 3
    )
    SELECT jsonb_build_object(
        'labels', labels, 'calibrates', spoor._bkm_is_tuned(settings), 'needs_full', settings ->> 'covariance' = 'full',
        'transforms', CASE settings ->> 'transform'
            WHEN 'auto' THEN '["none", "log"]' ELSE jsonb_build_array(settings ->> 'transform') END,
        'focuses', CASE WHEN spoor._bkm_is_tuned(settings) AND bkm.dimensions > 1
                        THEN '[false, true]'::jsonb ELSE '[false]' END,
        'ks', CASE WHEN bkm.k IS NOT NULL THEN ARRAY[bkm.k] ELSE ARRAY(
            SELECT k FROM unnest('{1, 2, 4, 8, 16, 32}'::integer[]) AS k
            WHERE k = 1 OR k * cardinality(labels) * (bkm.dimensions + spoor._bkm_levels(bkm) / 8) <= 12000) END,
        'regularisations', (SELECT jsonb_agg(to_jsonb(r) - 'turn' ORDER BY turn) FROM regularisations AS r))
$$;

-- A trial that comes with its held-out rows' `evidence`, in bins, gets its calibration and its loss from them.
-- Trials are much alike, so starting from an `earlier` one's calibration saves most of the steps.
CREATE OR REPLACE FUNCTION spoor._bkm_judged(trial jsonb, labels text[], earlier jsonb)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT trial - 'evidence' || jsonb_build_object(
            'loss', round(coalesce(sum(loss) / max(weight) / 2, 1)::numeric, 6),
            'calibration', jsonb_agg(
                jsonb_build_object('label', labels[class], 'slope', slope, 'shift', shift) ORDER BY class))
        FROM (
            SELECT class, sum(total) AS weight,
                   array_agg(bin) AS bins, array_agg(hit) AS hits, array_agg(total) AS totals
            FROM jsonb_to_record(trial -> 'evidence')
                     AS given (classes integer[], bins integer[], hits float8[], totals float8[]),
                 unnest(classes, bins, hits, totals) AS cell (class, bin, hit, total)
            GROUP BY class
        ) AS classes, jsonb_array_element(earlier, class - 1) AS start,
        spoor._bkm_calibrate(bins, hits, totals, (start -> 'slope')::float8, (start -> 'shift')::float8));
END
$$;

-- The trial of least loss, with a charge for each doubling of k, the transform, the focus and a full covariance.
-- The fewer rows were held out, the likelier a gain is luck, and the higher the charge.
CREATE OR REPLACE FUNCTION spoor._bkm_best_trial(trials jsonb, candidates jsonb)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT trial
    FROM jsonb_array_elements(trials) WITH ORDINALITY AS tried (trial, turn),
         jsonb_to_record(trial) AS t (loss float8, k numeric, transform text, focus boolean, correlation float8),
         jsonb_to_record(candidates) AS c (sampled bigint, calibrates boolean),
         greatest(least(sampled, 1000), sampled / 4) AS held_out,
         LATERAL (SELECT log(2, k) + (transform = 'log')::integer + focus::integer + (correlation > 0)::integer)
             AS complexity (steps)
    ORDER BY loss * held_out + steps * CASE WHEN calibrates THEN 2 ELSE 25 * loss END, turn
    LIMIT 1
$$;

-- The regularisations to try at k. A full covariance needs 2 to 64 features and at most 30,000 products in all.
CREATE OR REPLACE FUNCTION spoor._bkm_affordable(candidates jsonb, k integer)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_agg(tried ORDER BY turn)
    FROM jsonb_to_record(candidates)
             AS c (correlated integer[], labels text[], needs_full boolean, regularisations jsonb),
         cardinality(correlated) AS size, jsonb_array_elements(regularisations) WITH ORDINALITY AS listed (tried, turn)
    WHERE CASE WHEN tried -> 'correlation' = '0' THEN NOT needs_full OR size < 2
               ELSE size BETWEEN 2 AND 64
                    AND k::bigint * cardinality(labels) * (size + 1) * (size + 2) / 2 <= 30000 END
$$;

-- One step. The `candidates` also have what the sample shows: the number of rows `sampled`, the features that can be
-- `correlated`, and which `transforms` differ. It gives back the `trials`, judged, the `best` so far, and
-- the `fits` to make next, each with the regularisations to score it by. There are none at the end.
-- k doubles up to 8, and then until two doublings (uncalibrated, three) have brought nothing. Beyond 4, only the
-- leading transform and the four leading regularisations go on.
CREATE OR REPLACE FUNCTION spoor._bkm_search(candidates jsonb, INOUT trials jsonb, OUT best jsonb, OUT fits jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    labels text[] := ARRAY(SELECT jsonb_array_elements_text(candidates -> 'labels'));
    calibrates boolean := candidates -> 'calibrates';
    k integer;
    regularisations jsonb;
    given jsonb;
    judged jsonb[] := '{}';
BEGIN
    FOR given IN SELECT jsonb_array_elements(trials) LOOP
        judged := judged || CASE
            WHEN given ? 'evidence' THEN spoor._bkm_judged(given, labels, judged[cardinality(judged)] -> 'calibration')
            ELSE given || jsonb_build_object('loss', round(coalesce((given ->> 'loss')::numeric, 1), 6)) END;
    END LOOP;
    trials := to_jsonb(judged);
    best := spoor._bkm_best_trial(trials, candidates);
    SELECT min(size::integer) INTO k FROM jsonb_array_elements(candidates -> 'ks') AS size
    WHERE best IS NULL OR size::integer BETWEEN (trials -> -1 -> 'k')::integer + 1
        AND greatest(8, (best -> 'k')::integer * CASE WHEN calibrates THEN 4 ELSE 8 END);
    regularisations := spoor._bkm_affordable(candidates, k);
    IF best IS NULL AND regularisations IS NULL THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('%s classes with k = %s and %s numeric features are too many for a full covariance',
                             cardinality(labels), k, jsonb_array_length(candidates -> 'correlated')),
            HINT = 'The limits are 64 features, and 30000 for classes * k * (features + 1) * (features + 2) / 2.';
    END IF;
    IF k > 4 AND best IS NOT NULL THEN
        SELECT jsonb_agg(tried ORDER BY turn) INTO regularisations FROM (
            SELECT tried, turn FROM jsonb_array_elements(regularisations) WITH ORDINALITY AS listed (tried, turn)
            LEFT JOIN jsonb_array_elements(trials) AS trial ON trial @> tried AND trial -> 'k' = trials -> -1 -> 'k'
            GROUP BY tried, turn ORDER BY min((trial -> 'loss')::float8), turn LIMIT 4) AS leading_four;
    END IF;
    SELECT coalesce(jsonb_agg(jsonb_build_object('k', k, 'transform', transform, 'focus', focus,
                                                 'regularisations', regularisations) ORDER BY turn, focus), '[]')
    INTO fits
    FROM jsonb_array_elements(candidates -> 'transforms') WITH ORDINALITY AS listed (transform, turn),
         jsonb_array_elements(candidates -> 'focuses') AS focus
    WHERE k IS NOT NULL AND regularisations IS NOT NULL AND (best IS NULL OR k <= 4 OR transform = best -> 'transform')
      AND (NOT focus::boolean OR k >= CASE WHEN best IS NULL THEN 2 ELSE 4 END);

    IF best IS NULL AND NOT calibrates
       AND jsonb_array_length(candidates -> 'ks') * jsonb_array_length(fits) * jsonb_array_length(regularisations) = 1
    THEN
        SELECT (fits -> 0) - 'regularisations' || (regularisations -> 0), '[]' INTO best, fits;
    ELSIF fits = '[]' THEN
        trials := (SELECT jsonb_agg(trial - 'calibration') FROM jsonb_array_elements(trials) AS trial);
    END IF;
END
$$;
