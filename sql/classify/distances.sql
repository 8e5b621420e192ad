-- The forms of the distance step. Each gives every point the nearest cluster of its own class.
-- Cluster j's distance is raised by j * 1e-9, so that rounding never decides a tie.

CREATE OR REPLACE FUNCTION spoor.bkm_nearest(
    point double precision[], centres double precision[], OUT cluster integer, OUT distance double precision
)
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    centre float8[];
    total float8;
    number integer := 0;
BEGIN
    IF (array_ndims(point) = 1 AND array_ndims(centres) = 2 AND array_length(centres, 2) = cardinality(point))
        IS NOT TRUE
    THEN
        RAISE array_subscript_error USING
            MESSAGE = format('centres of shape %s do not fit a point of shape %s',
                             array_dims(centres), array_dims(point)),
            HINT = 'Give one row of centres for each cluster, as long as the point.';
    END IF;
    point := point[:];
    FOREACH centre SLICE 1 IN ARRAY centres[:][:] LOOP
        number := number + 1;
        total := 0;
        FOR j IN 1..cardinality(point) LOOP
            total := total + coalesce((point[j] - centre[j]) ^ 2, 0);
        END LOOP;
        IF cluster IS NULL OR total + (number - cluster) * 1e-9::float8 < distance THEN
            cluster := number;
            distance := total;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION spoor.bkm_nearest IS
'The row of centres that is nearest to a point, and its squared distance. NULL coordinates are left out.';

CREATE OR REPLACE FUNCTION spoor._bkm_squared_distance(means double precision[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT pg_catalog.string_agg(pg_catalog.format('coalesce((z%1$s - %2$L) * (z%1$s - %2$L), 0)', j, mean), ' + ')
    FROM pg_catalog.unnest(means) WITH ORDINALITY AS centre (mean, j)
$$;

-- The select list d1, d2, ... with the centres as constants. The point's own squared length is the
-- same for every cluster, and leaving it out halves the arithmetic. That form is NULL for a point
-- with a missing feature, which then gets the long one, unless the points are known to be complete.
CREATE OR REPLACE FUNCTION spoor._bkm_distance_columns(clusters spoor._bkm_cluster[], complete boolean)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH distances AS (
        SELECT label, cluster, CASE WHEN complete THEN short ELSE format(
            'coalesce(%s, %s + %L)', short, spoor._bkm_squared_distance(means), cluster * 1e-9) END AS distance
        FROM unnest(clusters), LATERAL (
            SELECT format('%s + %L', string_agg(format('z%s * %L', j, -2 * mean), ' + '),
                          sum(mean * mean) + cluster * 1e-9) AS short
            FROM unnest(means) WITH ORDINALITY AS centre (mean, j)
        ) AS expanded
    ), columns AS (
        SELECT cluster, string_agg(format('WHEN %L THEN %s', label, distance), ' ') AS branches
        FROM distances GROUP BY cluster
    )
    SELECT string_agg(format('CASE label %s END AS d%s', branches, cluster), ', ' ORDER BY cluster) FROM columns
$$;

-- The nearest cluster, from the columns d1 to dk. A class that has no cluster yet gets its first.
CREATE OR REPLACE FUNCTION spoor._bkm_nearest_column(k integer, nearest text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE nearest
        WHEN 'aggregate' THEN format(
            '(SELECT (min(ARRAY[d, j]))[2]::integer FROM unnest(ARRAY[%s]) WITH ORDINALITY AS each (d, j))',
            spoor._for_each('d%s', k))
        ELSE format('CASE least(%s) %s ELSE 1 END',
                    spoor._for_each('d%s', k), spoor._for_each('WHEN d%1$s THEN %1$s', k, ' '))
    END
$$;

-- Rows (i, cluster, distance) for numbered points (i, class, z1, z2, ...), from a join to the centres.
CREATE OR REPLACE FUNCTION spoor._bkm_joined_distances(numbered regclass, bkm spoor._bkm, vertical boolean)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill(CASE WHEN vertical THEN $sql$
        SELECT i, cluster, coalesce(sum((z - mean) * (z - mean)), 0) + cluster * 1e-9::float8 AS distance
        FROM (SELECT i, class, j, z FROM {points}, unnest(ARRAY[{values}]) WITH ORDINALITY AS cell (z, j)) AS cells
        JOIN (SELECT class, cluster, j, mean FROM {centres}, unnest(means) WITH ORDINALITY AS cell (mean, j))
            AS coordinates USING (class, j)
        GROUP BY i, cluster
    $sql$ ELSE $sql$
        SELECT i, cluster, {squares} + cluster * 1e-9::float8 AS distance FROM {points} JOIN {centres} USING (class)
    $sql$ END,
        'points', numbered::text, 'values', spoor._for_each('z%s', bkm.dimensions),
        'squares', spoor._for_each('coalesce((z%1$s - means[%1$s]) * (z%1$s - means[%1$s]), 0)', bkm.dimensions, ' + '),
        'centres', format('(VALUES %s) AS centres (class, cluster, means)',
                          string_agg(format('(%L, %s, %L::float8[])', label, cluster, means), ', ')))
    FROM unnest(bkm.clusters)
$$;

-- Rows (i, d1, d2, ...), from one row for each value and centres pivoted into columns.
CREATE OR REPLACE FUNCTION spoor._bkm_hybrid_distances(numbered regclass, bkm spoor._bkm, k integer)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        SELECT i, %s
        FROM (SELECT i, class, j, z FROM %s, unnest(ARRAY[%s]) WITH ORDINALITY AS cell (z, j)) AS cells
        JOIN (VALUES %s) AS pivoted (class, j, means) USING (class, j)
        GROUP BY i
    $sql$,
        spoor._for_each(
            'sum((coalesce(z, means[%1$s]) - means[%1$s]) ^ 2) + %1$s * 1e-9::float8 AS d%1$s', k),
        numbered, spoor._for_each('z%s', bkm.dimensions),
        string_agg(format('(%L, %s, %L::float8[])', label, j, pivoted), ', '))
    FROM (
        SELECT label, j, array_agg(mean ORDER BY cluster) AS pivoted
        FROM unnest(bkm.clusters), unnest(means) WITH ORDINALITY AS cell (mean, j)
        GROUP BY label, j
    ) AS coordinates
$$;

-- The model's own spelling of `label`, since 1.0 and 1.00 are one class.
CREATE OR REPLACE FUNCTION spoor._bkm_class_expression(labels text[], label text DEFAULT 'label')
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(
        'CASE ' || label || string_agg(format(' WHEN %1$L THEN %1$L', known), '') || ' ELSE ' || label || '::text END',
        label || '::text')
    FROM unnest(labels) AS known
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_labels(bkm spoor._bkm)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT ARRAY(SELECT DISTINCT label FROM unnest(bkm.clusters) ORDER BY label) $$;

-- A class's place among the labels, or NULL for NULL.
CREATE OR REPLACE FUNCTION spoor._bkm_class_place(model text, bkm spoor._bkm, class text)
RETURNS integer
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    labels text[] := spoor._bkm_labels(bkm);
    place integer := array_position(labels, class);
BEGIN
    -- 't' and 'true' are one class, and so are 1 and 1.0.
    IF place IS NULL AND bkm.label_type = 'boolean' THEN
        place := array_position(labels, class::boolean::text);
    ELSIF place IS NULL AND spoor._is_number(to_regtype(bkm.label_type)) THEN
        place := array_position(labels::numeric[], class::numeric);
    END IF;
    PERFORM spoor._require(place > 0, format('model %L has no class %L', model, class),
                           format('Its classes are %s.', array_to_string(labels, ', ')));
    RETURN place;
END
$$;

-- The forms that join need a number on each point, and so a copy of the points.
CREATE OR REPLACE FUNCTION spoor._bkm_assigned_by_join(
    points text, bkm spoor._bkm, k integer, distance text, nearest text, OUT assigned text, OUT work regclass[]
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    numbered regclass := spoor._work_table(format(
        'SELECT row_number() OVER () AS i, %s AS class, %s FROM %s',
        spoor._bkm_class_expression(spoor._bkm_labels(bkm)),
        spoor._bkm_kept(bkm) || spoor._for_each('z%s', bkm.dimensions), points));
    distances text;
    choices text;
BEGIN
    work := ARRAY[numbered];
    distances := CASE distance WHEN 'hybrid' THEN spoor._bkm_hybrid_distances(numbered, bkm, k)
                 ELSE spoor._bkm_joined_distances(numbered, bkm, distance = 'vertical') END;
    IF distance = 'temporary' THEN
        work := work || spoor._work_table(distances);
        distances := format('TABLE %s', work[2]);
    END IF;
    IF distance <> 'hybrid' AND nearest = 'case' THEN
        distances := format('SELECT i, %s FROM (%s) AS tall GROUP BY i',
            spoor._for_each('min(distance) FILTER (WHERE cluster = %1$s) AS d%1$s', k), distances);
    END IF;
    choices := CASE WHEN distance = 'hybrid' OR nearest = 'case'
        THEN format('SELECT i, %s AS chosen FROM (%s) AS wide', spoor._bkm_nearest_column(k, nearest), distances)
        ELSE format('SELECT i, (min(ARRAY[distance, cluster]))[2]::integer AS chosen FROM (%s) AS tall GROUP BY i',
                    distances) END;
    assigned := format('SELECT *, coalesce(chosen, 1) AS cluster FROM %s LEFT JOIN (%s) AS choices USING (i)',
                       numbered, choices);
END
$$;

-- Whether the model is small enough to be written out term by term. Each takes the planner some 20 kB.
CREATE OR REPLACE FUNCTION spoor._bkm_unrolls(bkm spoor._bkm)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT cardinality(bkm.clusters) * bkm.dimensions <= 15000 $$;

-- A query of the points with their `cluster`, and the tables to drop once it has run.
CREATE OR REPLACE FUNCTION spoor._bkm_assigned(
    points text, bkm spoor._bkm, form jsonb, OUT assigned text, OUT work regclass[]
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    k integer := (SELECT coalesce(max(cluster), 1) FROM unnest(bkm.clusters));
    distance text := coalesce(form ->> 'distance', 'horizontal');
    coordinates text := spoor._for_each('z%s', bkm.dimensions);
BEGIN
    IF k = 1 THEN
        assigned := format('SELECT *, 1 AS cluster FROM %s', points);
    ELSIF distance = 'horizontal' AND spoor._bkm_unrolls(bkm) THEN
        assigned := format('SELECT *, %s AS cluster FROM %s',
            spoor._bkm_nearest_column(k, form ->> 'nearest'),
            spoor._bkm_layer(format('%s%s, %s', spoor._bkm_kept(bkm), coordinates,
                spoor._bkm_distance_columns(bkm.clusters, form @> '{"complete": true}')), points));
    ELSIF distance IN ('horizontal', 'udf') THEN
        SELECT format(
            'SELECT *, coalesce((spoor.bkm_nearest(ARRAY[%s], CASE label %s END)).cluster, 1) AS cluster FROM %s',
            coordinates, string_agg(format('WHEN %L THEN %L::float8[]', label, centres), ' '), points)
        INTO assigned
        FROM (SELECT label, array_agg(means ORDER BY cluster) AS centres FROM unnest(bkm.clusters) GROUP BY label) AS c;
    ELSE
        SELECT * INTO assigned, work FROM spoor._bkm_assigned_by_join(points, bkm, k, distance, form ->> 'nearest');
    END IF;
END
$$;
