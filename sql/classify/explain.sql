-- What each feature does: in one prediction, and overall.

-- Each feature's term in the log density of each cluster at a point. The term of a pair is split evenly.
CREATE OR REPLACE FUNCTION spoor._bkm_terms(bkm spoor._bkm, z double precision[])
RETURNS TABLE (label text, cluster integer, j integer, term double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH pairs AS MATERIALIZED (
        SELECT * FROM spoor._bkm_pairs(bkm.correlated) AS pair
        WHERE pair.j > 0 AND NOT EXISTS (SELECT FROM unnest(bkm.correlated) AS needed WHERE z[needed] IS NULL)
    )
    SELECT label, cluster, j::integer, -((x - mean) * (x - mean) / spread + ln(spread)) / 2
    FROM unnest(bkm.clusters), unnest(z, means, spreads) WITH ORDINALITY AS cell (x, mean, spread, j)
    UNION ALL
    SELECT label, cluster, feature,
           log_frequencies[(z[feature] * (bkm.axes[feature]).scale + (bkm.axes[feature]).centre)::integer]
    FROM unnest(bkm.clusters) AS own, unnest(bkm.categories) AS category
    UNION ALL
    SELECT label, cluster, unnest(ARRAY[one, other]),
           interactions[place] * (z[one] - means[one]) * (z[other] - means[other]) / 2
    FROM unnest(bkm.clusters), pairs
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_explained(model text, given jsonb, class text)
RETURNS TABLE (label text, feature text, value text, contribution double precision, share double precision)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
AS $$
#variable_conflict use_column
DECLARE
    bkm spoor._bkm := spoor._bkm_current(model);
    cells jsonb := spoor._bkm_row_cells(bkm, given);
    z float8[] := spoor._bkm_row_point(bkm, cells);
    odds float8[] := spoor._bkm_row_odds(bkm, z);
    chosen integer := coalesce(spoor._bkm_class_place(model, bkm, class),
                               array_position(odds, (SELECT max(each) FROM unnest(odds) AS each)));
    logs float8[];
BEGIN
    IF given IS NULL OR 'NaN' = ANY(odds) THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT %s FROM %s', spoor._bkm_looped_log_densities(bkm),
                   spoor._bkm_levelled(spoor._bkm_row_source(bkm), bkm, '')) INTO logs USING z;
    -- Each side, the class and its rivals, averages its clusters' terms by how likely each is to hold the row.
    RETURN QUERY
        WITH class AS (
            SELECT * FROM spoor._bkm_classes(bkm) WHERE place = chosen
        ), sided AS (
            SELECT c.label, cluster, c.label = class.label AS is_own,
                   logs[row_number() OVER (ORDER BY ordinality)] AS density
            FROM unnest(bkm.clusters) WITH ORDINALITY AS c, class WHERE weight > 0
        ), weighed AS (
            SELECT *, exp(greatest(density - max(density) OVER (PARTITION BY is_own), -300)) AS likelihood FROM sided
        ), sides AS (
            SELECT is_own, CASE WHEN is_own THEN 1 ELSE -1 END AS sign, sum(likelihood) AS total, max(density) AS peak
            FROM weighed GROUP BY is_own
        ), scaled AS (
            SELECT CASE WHEN bkm.calibration IS NULL THEN least(1, 300 / greatest(abs(moved), 1))
                        ELSE slope * coalesce(2 * asinh(least(abs(moved), 300) / 2) / nullif(abs(moved), 0), 1)
                   END AS factor
            FROM class, LATERAL (SELECT sum(sign * (peak + ln(total))) - prior AS moved FROM sides) AS raw
        ), parts AS (
            SELECT j, sum(sign * likelihood / total * term * factor) AS part
            FROM spoor._bkm_terms(bkm, z) JOIN weighed USING (label, cluster) JOIN sides USING (is_own), scaled
            GROUP BY j
        ), listed AS (
            SELECT j, name, cells ->> (j::integer - 1) AS value, coalesce(part, 0) AS part
            FROM unnest(spoor._bkm_feature_names(bkm)) WITH ORDINALITY AS named (name, j) LEFT JOIN parts USING (j)
        )
        SELECT class.label COLLATE "default", name, value, part, size
        FROM class, (
            SELECT j, name, value, part, coalesce(abs(part) / nullif(sum(abs(part)) OVER (), 0), 0) AS size FROM listed
            UNION ALL
            SELECT NULL, NULL, NULL, ln(odds[chosen]) - sum(part) - (
                SELECT ln(sum(each)) FROM unnest(odds[:chosen - 1] || odds[chosen + 1:]) AS each), NULL
            FROM listed
        ) AS explained
        ORDER BY size DESC NULLS LAST, j;
END
$$;

CREATE OR REPLACE FUNCTION spoor.explain_row(model text, features anyelement, class text DEFAULT NULL)
RETURNS TABLE (label text, feature text, value text, contribution double precision, share double precision)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$ SELECT * FROM spoor._bkm_explained(model, to_jsonb(features), class) $$;
COMMENT ON FUNCTION spoor.explain_row IS
'Why one row gets its class, or the named class: what each feature adds to the log odds of that class, and its share of
all that the features add or take away, largest first. The last row, with a NULL feature, is the baseline, so that the
contributions sum to the log odds. features is as for class_probabilities.';

CREATE OR REPLACE FUNCTION spoor.feature_importance(model text, source regclass, max_rows integer DEFAULT 1000)
RETURNS TABLE (feature text, importance double precision, share double precision)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
AS $$
DECLARE
    bkm spoor._bkm := spoor._bkm_current(model);
    sampling jsonb := spoor._bkm_sampling(source, bkm, '{"seed": 0}', spoor._bkm_labels(bkm));
    -- Rows that are alike are numbered, so that each has its own chance.
    drawn regclass := spoor._work_table(spoor._fill($sql$
        SELECT row_number() OVER (ORDER BY draw) - 1 AS n, count(*) OVER () AS size, class, {features}
        FROM (SELECT *, hashint8extended(row_number() OVER (PARTITION BY key), key) AS draw FROM {given}
              WHERE class IS NOT NULL AND coalesce(greatest({sizes}), 0) <= 1e50 ORDER BY draw LIMIT {most}) AS sample
    $sql$, 'features', spoor._for_each('x%s', bkm.dimensions), 'sizes', spoor._for_each('abs(x%s)', bkm.dimensions),
    'given', spoor._bkm_features(source, bkm, sampling),
    'most', spoor._in_range('max_rows', max_rows, 2, 1e9)::bigint::text));
BEGIN
    PERFORM spoor._bkm_check_classes(source, bkm, least(spoor._count_rows(drawn), 1), 1);
    RETURN QUERY EXECUTE format($sql$
        WITH losses AS MATERIALIZED (
            SELECT j, avg(-ln(greatest(odds[class] / total, 1e-15))) AS loss FROM %s GROUP BY j
        ), rises AS (
            SELECT j, loss - (SELECT loss FROM losses WHERE j = 0) AS rise FROM losses WHERE j > 0
        )
        SELECT $1[j], rise, coalesce(greatest(rise, 0) / nullif(sum(greatest(rise, 0)) OVER (), 0), 0)
        FROM rises ORDER BY rise DESC, j
    $sql$, spoor._bkm_odds_of(drawn, spoor._bkm_layer(
        'j, own.class, '
        || spoor._for_each('CASE j WHEN %1$s THEN next.x%1$s ELSE own.x%1$s END AS x%1$s', bkm.dimensions),
        format('%1$s AS own JOIN %1$s AS next ON next.n = (own.n + 1) %% own.size, generate_series(0, %2$s) AS j',
               drawn, bkm.dimensions)), bkm, 'j, class, '))
    USING spoor._bkm_feature_names(bkm);
END
$$;
COMMENT ON FUNCTION spoor.feature_importance IS
'How much the model relies on each feature: the rise in its log loss when that feature is shuffled among up to max_rows
labelled rows of the source, and its share of all the rises.';
