-- Calibration. Normal densities make log odds grow with the square of a distance, far too fast. So a class's
-- evidence is 2 * asinh(x / 2), where x is how far a row moves its log odds from the prior's, and its
-- calibrated log odds are prior + slope * evidence + shift.

-- Each class's place, log odds before any feature is seen, slope and shift.
CREATE OR REPLACE FUNCTION spoor._bkm_classes(bkm spoor._bkm)
RETURNS TABLE (place bigint, label text, prior double precision, slope double precision, shift double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT row_number() OVER (ORDER BY label), label, ln(share / greatest(1 - share, 1e-15)),
           coalesce(slope, 1), coalesce(shift, 0)
    FROM (SELECT label, sum(share) AS share FROM unnest(bkm.clusters) WHERE weight > 0 GROUP BY label) AS classes
    LEFT JOIN unnest(bkm.calibration) AS fitted USING (label)
$$;

-- From a FROM item of _bkm_mixture, one with the `carried` columns and the array `evidence`.
-- The best class's rivals are summed by themselves, since the total would swallow them.
CREATE OR REPLACE FUNCTION spoor._bkm_evidence(mixture text, bkm spoor._bkm, carried text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._bkm_layer(
        format('%sARRAY[%s] AS evidence', carried, string_agg(format(
            '2 * asinh((ln(odds[%1$s] / (CASE best WHEN %1$s THEN rivals ELSE total - odds[%1$s] END + 1e-200))'
            ' - %2$L) / 2)',
            place, prior), ', ' ORDER BY place)),
        spoor._bkm_layer(format($sql$%sodds, coalesce(total, 'NaN') AS total, best, %s AS rivals$sql$, carried,
            string_agg(format('CASE best WHEN %1$s THEN 0 ELSE odds[%1$s] END', place), ' + ')), mixture))
    FROM spoor._bkm_classes(bkm)
$$;

-- The array of calibrated probabilities, which do not yet sum to one. With no evidence, the prior stands.
CREATE OR REPLACE FUNCTION spoor._bkm_calibrated_odds(bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('ARRAY[%s]', string_agg(format(
        '1 / (1 + exp(evidence[%s] * %L - %s))', place, -slope,
        format('CASE WHEN abs(evidence[%s]) > 1e-9 THEN %L::float8 ELSE %L END', place, prior + shift, prior)
    ), ', ' ORDER BY place))
    FROM spoor._bkm_classes(bkm)
$$;

-- Logistic regression of one class against the rest. Held-out rows come in
-- bins of round(8 * asinh(evidence / 2)), with the weight of the class's own rows and of all. A standard normal
-- prior about slope 1 and shift 0 keeps the fit finite. `loss` is the sum of the rows' log losses.
-- It starts from the given slope and shift, which may be NULL.
CREATE OR REPLACE FUNCTION spoor._bkm_calibrate(
    bins integer[], hits double precision[], totals double precision[],
    INOUT slope double precision, INOUT shift double precision, OUT loss double precision
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    evidence float8[] := ARRAY(SELECT 2 * sinh(bin / 8::float8) FROM unnest(bins) AS bin);
    prior float8 := (SELECT ln((sum(hit) + 0.5) / (sum(total - hit) + 0.5))
                     FROM unnest(hits, totals) AS bin (hit, total));
BEGIN
    SELECT line.slope, line.intercept - prior INTO slope, shift
    FROM spoor._logistic_fit(evidence, hits, totals, 1, prior, 1, 0.05, 10, slope, prior + shift) AS line;
    SELECT sum(total * ln(1 + exp(prior + slope * x + shift)) - hit * (prior + slope * x + shift)) INTO loss
    FROM unnest(evidence, hits, totals) AS bin (x, hit, total);
END
$$;
