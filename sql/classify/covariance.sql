-- Full covariance. Let u be (1, the correlated features). A cluster's `products` are the sums of u(i) * u(j) over
-- its members that have all of them. Its `interactions` are the coefficients, for the same pairs, of what the
-- correlations add to its log density. For a row that lacks one of those features, they add nothing.

-- The pairs j <= i in their order, with the numbers of their features. Those are NULL for the constant.
CREATE OR REPLACE FUNCTION spoor._bkm_pairs(correlated integer[])
RETURNS TABLE (place integer, i integer, j integer, one integer, other integer)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT i * (i + 1) / 2 + j + 1, i, j, correlated[i], correlated[j]
    FROM generate_series(0, cardinality(correlated)) AS i, generate_series(0, i) AS j ORDER BY 1
$$;

-- `template` for each pair, with its product of z1, z2, ... as %s.
CREATE OR REPLACE FUNCTION spoor._bkm_for_each_product(template text, correlated integer[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(format(template, coalesce('z' || one, '1') || coalesce(' * z' || other, '')), ', ' ORDER BY place)
    FROM spoor._bkm_pairs(correlated)
$$;

-- Minus the inverse of a positive definite matrix, by sweeping each pivot. Both are lower triangles, row by row.
CREATE OR REPLACE FUNCTION spoor._bkm_swept(
    INOUT matrix double precision[], size integer, OUT log_determinant double precision
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    pivot float8;
    across float8[];
    place integer;
    factor float8;
BEGIN
    log_determinant := 0;
    FOR p IN 1..size LOOP
        FOR i IN 1..size LOOP
            place := greatest(i, p) * (greatest(i, p) - 1) / 2 + least(i, p);
            across[i] := matrix[place];
            matrix[place] := 0;
        END LOOP;
        pivot := across[p];
        across[p] := -1;
        log_determinant := log_determinant + ln(pivot);
        FOR i IN 1..size LOOP
            factor := across[i] / pivot;
            place := i * (i - 1) / 2;
            FOR j IN 1..i LOOP
                matrix[place + j] := matrix[place + j] - factor * across[j];
            END LOOP;
        END LOOP;
    END LOOP;
END
$$;

-- The covariances that a cluster's products give, as a lower triangle.
CREATE OR REPLACE FUNCTION spoor._bkm_covariances(products double precision[], correlated integer[])
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(coalesce(products[place] / n - (products[place - j] / n + 1e-100)
                                                    * (products[j * (j + 1) / 2 + 1] / n + 1e-100), 0) ORDER BY place)
    FROM spoor._bkm_pairs(correlated), nullif(products[1], 0) AS n WHERE j > 0
$$;

-- How far a cluster moves toward the pooled covariance. A small one moves further, as if it had
-- one more member for each correlated feature.
CREATE OR REPLACE FUNCTION spoor._bkm_pull(shrinkage double precision, correlated integer[], members bigint)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT shrinkage + coalesce((1 - shrinkage) * size / (members + size), 0) FROM cardinality(correlated) AS size
$$;

-- With R the cluster's regularised correlations, s its spreads and Q = (inverse(R) - I) / sqrt(s s'), the interactions
-- are the polynomial -((z - mean)' Q (z - mean) + log det R) / 2. The tiny terms keep products from underflowing.
CREATE OR REPLACE FUNCTION spoor._bkm_interactions(bkm spoor._bkm, own spoor._bkm_cluster, pooled double precision[])
RETURNS double precision[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH pairs AS MATERIALIZED (
        SELECT *, place - i - 1 AS cell FROM spoor._bkm_pairs(bkm.correlated) WHERE j > 0
    ), drawn AS MATERIALIZED (
        SELECT array_agg((1 - pull) * covariance + pull * common ORDER BY cell) AS matrix
        FROM spoor._bkm_pull(bkm.shrinkage, bkm.correlated, own.members) AS pull,
             unnest(spoor._bkm_covariances(own.products, bkm.correlated), pooled)
                 WITH ORDINALITY AS cells (covariance, common, cell)
    ), swept AS MATERIALIZED (
        SELECT * FROM spoor._bkm_swept((
            SELECT array_agg(CASE
                WHEN i = j THEN 1
                WHEN own.spreads[one] IS NULL OR own.spreads[other] IS NULL THEN 1e-30
                ELSE 1e-30 + bkm.correlation * matrix[cell]
                             / sqrt(greatest(matrix[i * (i + 1) / 2], own.spreads[one]))
                             / sqrt(greatest(matrix[j * (j + 1) / 2], own.spreads[other])) END ORDER BY cell)
            FROM pairs, drawn), cardinality(bkm.correlated))
    ), quadratic AS MATERIALIZED (
        SELECT place, i, j, own.means[one] + 1e-100 AS here, own.means[other] + 1e-100 AS there,
               coalesce((matrix[cell] + (i = j)::integer) / sqrt(own.spreads[one]) / sqrt(own.spreads[other]), 0)
               / (1 + (i = j)::integer) AS factor
        FROM pairs, swept
    ), expanded (place, part) AS (
        SELECT unnest(ARRAY[place, i * (i + 1) / 2 + 1, j * (j + 1) / 2 + 1, 1]),
               unnest(ARRAY[factor, -factor * there, -factor * here, factor * here * there])
        FROM quadratic
        UNION ALL SELECT 1, -log_determinant / 2 FROM swept
    )
    SELECT ARRAY(SELECT CASE WHEN abs(sum(part)) > 1e-20 THEN sum(part) ELSE 0 END
                 FROM expanded GROUP BY place ORDER BY place)
$$;

-- Fills in the interactions of clusters that have their spreads.
CREATE OR REPLACE FUNCTION spoor._bkm_with_interactions(bkm spoor._bkm)
RETURNS spoor._bkm_cluster[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    pooled float8[] := ARRAY(
        SELECT coalesce(sum(products[1] * covariance) / nullif(sum(products[1]), 0), 0)
        FROM unnest(bkm.clusters),
             unnest(spoor._bkm_covariances(products, bkm.correlated)) WITH ORDINALITY AS cells (covariance, cell)
        GROUP BY cell ORDER BY cell);
    clusters spoor._bkm_cluster[] := bkm.clusters;
BEGIN
    bkm.clusters := NULL;
    RETURN ARRAY(
        SELECT (label, cluster, members, weight, counts, means, variances, products, tallies, share, spreads,
                CASE WHEN weight > 0 THEN spoor._bkm_interactions(bkm, own, pooled) END,
                log_frequencies)::spoor._bkm_cluster
        FROM unnest(clusters) AS own);
END
$$;

-- The interactions at z1, z2, ... as z1 * (a + b * z1) + z2 * (c + d * z1 + e * z2) + ..., which
-- saves a product in each term.
CREATE OR REPLACE FUNCTION spoor._bkm_polynomial(interactions double precision[], correlated integer[])
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(coalesce('z' || one || ' * ', '') || '(' || terms || ')', ' + ' ORDER BY i)
    FROM (
        SELECT i, one, string_agg(CASE WHEN j = 0 THEN format('%L::float8', interactions[place])
                                       ELSE format('z%s * %L', other, interactions[place]) END,
                                  ' + ' ORDER BY j) AS terms
        FROM spoor._bkm_pairs(correlated) GROUP BY i, one
    ) AS factored
$$;
