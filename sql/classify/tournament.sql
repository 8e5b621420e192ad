-- The horizontal form for a few clusters. The nearest so far meets each other cluster in turn, and the plane
-- between their centres decides. That is one nested CASE on the columns as they are stored, with no
-- distances and no standardising, and it takes little more than half the time. Its text doubles with each cluster.

-- Sums of raw values are exact enough where no feature lies far from zero.
CREATE OR REPLACE FUNCTION spoor._bkm_suits_tournament(bkm spoor._bkm, form jsonb)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(form ->> 'distance', 'horizontal') = 'horizontal' AND coalesce(form ->> 'nearest', 'case') = 'case'
       AND (SELECT max(cluster) BETWEEN 2 AND 4 FROM unnest(bkm.clusters)) AND spoor._bkm_unrolls(bkm, 4)
       AND (SELECT bool_and(width IS NULL AND abs(centre) <= 30 * scale) FROM unnest(bkm.axes))
$$;

-- The condition that x1, x2, ... is nearer to the challenger than to the holder.
CREATE OR REPLACE FUNCTION spoor._bkm_is_nearer(
    challenger spoor._bkm_cluster, holder spoor._bkm_cluster, axes spoor._bkm_axis[], complete boolean
)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH plane AS (
        SELECT j, slope, new * new - old * old - slope * centre AS height,
               coalesce(nullif(first_value(slope) OVER (ORDER BY abs(slope) DESC), 0), 1) AS steepest
        FROM unnest(challenger.means, holder.means, axes) WITH ORDINALITY AS f (new, old, centre, scale, o, w, j),
             LATERAL (SELECT 2 * (old - new) / scale AS slope) AS sloped
    )
    SELECT CASE WHEN complete
        THEN format('%s %s %L',
            string_agg('x' || j || coalesce(' * ' || quote_literal(nullif(slope / steepest, 1)), ''), ' + '),
            CASE WHEN steepest > 0 THEN '<' ELSE '>' END, (margin - sum(height)) / steepest)
        ELSE format('%s < %L', string_agg(format('coalesce(x%s * %L + %L, 0)', j, slope, height), ' + '), margin) END
    FROM plane, LATERAL (SELECT (holder.cluster - challenger.cluster) * 1e-9::float8 AS margin) AS tie
    GROUP BY steepest, margin
$$;

-- The number of the nearest of one class's clusters.
CREATE OR REPLACE FUNCTION spoor._bkm_winner(clusters spoor._bkm_cluster[], axes spoor._bkm_axis[], complete boolean)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF cardinality(clusters) = 1 THEN
        RETURN (clusters[1]).cluster;
    END IF;
    RETURN format('CASE WHEN %s THEN %s ELSE %s END', spoor._bkm_is_nearer(clusters[2], clusters[1], axes, complete),
                  spoor._bkm_winner(clusters[2:], axes, complete),
                  spoor._bkm_winner(clusters[:1] || clusters[3:], axes, complete));
END
$$;

-- The E step by tournament. It sums raw values, and puts the sums into standard units afterwards.
CREATE OR REPLACE FUNCTION spoor._bkm_tournament(source regclass, bkm spoor._bkm)
RETURNS spoor._bkm_sums[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    raw spoor._bkm_sums[];
BEGIN
    -- Without the layer the planner expects a group for each row, and sends every row to the leader.
    raw := spoor._bkm_summed('SELECT * FROM ' || spoor._bkm_layer(format(
        'label, w, %s, CASE WHEN %s THEN CASE label %s ELSE 1 END ELSE CASE label %s ELSE 1 END END AS cluster',
        spoor._bkm_each('x%1$s AS z%1$s', bkm.dimensions), spoor._bkm_each('x%s IS NULL', bkm.dimensions, ' OR '),
        string_agg(format('WHEN %L THEN %s', label, spoor._bkm_winner(own, bkm.axes, FALSE)), ' '),
        string_agg(format('WHEN %L THEN %s', label, spoor._bkm_winner(own, bkm.axes, TRUE)), ' ')),
        spoor._bkm_features(source, bkm, spoor._bkm_teaching(source, bkm))), bkm, bkm.weights IS NOT NULL)
    FROM (SELECT label, array_agg(c ORDER BY cluster) AS own FROM unnest(bkm.clusters) AS c GROUP BY label) AS classes;

    RETURN ARRAY(
        SELECT (label, cluster, members, weight, counts, standard.sums, standard.squares)::spoor._bkm_sums
        FROM unnest(raw) AS r, LATERAL (
            SELECT array_agg((linear - n * centre) / scale) AS sums,
                   array_agg(greatest(square - 2 * centre * linear + n * centre ^ 2, 0) / scale ^ 2) AS squares
            FROM unnest(counts, r.sums, r.squares, bkm.axes) AS cell (n, linear, square, centre, scale, origin, width)
        ) AS standard);
END
$$;
