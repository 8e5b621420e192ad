-- Standard units for each feature.

-- Each feature's mean and standard deviation in the sample. A constant feature gets a scale of 1.
CREATE OR REPLACE FUNCTION spoor._bkm_linear_axes(sample regclass, dimensions integer)
RETURNS spoor._bkm_axis[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lows float8[];
    means float8[];
    deviations float8[];
BEGIN
    EXECUTE format('SELECT ARRAY[%s] FROM %s', spoor._for_each('min(x%s)', dimensions), sample) INTO lows;
    EXECUTE format('SELECT ARRAY[%s], ARRAY[%s] FROM %s', spoor._for_each('avg(x%1$s - $1[%1$s])', dimensions),
                   spoor._for_each('stddev_pop(x%1$s - $1[%1$s])', dimensions), sample)
    INTO means, deviations USING lows;
    RETURN ARRAY(
        SELECT CASE WHEN deviation > 1e-40 THEN (low + mean, deviation, NULL, NULL)::spoor._bkm_axis
                    ELSE (low, 1, NULL, NULL)::spoor._bkm_axis END
        FROM unnest(lows, means, deviations) AS feature (low, mean, deviation));
END
$$;

-- In place of its linear `axis`, a long-tailed feature gets one that is linear near an origin and logarithmic
-- beyond. The origin is the median where outliers dwarf a bulk that tapers on both sides, and else the short end of
-- a skewed feature. No threshold is round, so that whole numbers never lie on one.
CREATE OR REPLACE FUNCTION spoor._bkm_logarithmic_axis(sample regclass, j integer, axis spoor._bkm_axis)
RETURNS spoor._bkm_axis
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    observed float8[];
    low float8;
    high float8;
    skew float8;
    bulk float8[];
    quantile float8;
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT x%1$s FROM %2$s WHERE x%1$s IS NOT NULL ORDER BY 1)', j, sample) INTO observed;
    low := observed[1];
    high := observed[cardinality(observed)];
    IF (high - low > 1e-40) IS NOT TRUE THEN
        RETURN axis;
    END IF;
    bulk := ARRAY(SELECT observed[ceil(share * cardinality(observed))] FROM unnest(ARRAY[0.125, 0.5, 0.875]) AS share);
    SELECT avg(((x - axis.centre + 1e-50) / axis.scale) ^ 3) INTO skew FROM (SELECT unnest(observed) AS x) AS cells;
    IF least(axis.scale, 4 * (bulk[1] - low), 4 * (high - bulk[3])) > 1.001 * (bulk[3] - bulk[1]) THEN
        SELECT bulk[2], 0.5 INTO axis.origin, quantile;
    ELSIF abs(skew) > 1.001 THEN
        SELECT CASE WHEN skew > 0 THEN low ELSE high END, 0.125 INTO axis.origin, quantile;
    ELSE
        RETURN axis;
    END IF;
    SELECT percentile_disc(quantile) WITHIN GROUP (ORDER BY abs(x - axis.origin)) INTO axis.width
    FROM unnest(observed) AS x WHERE abs(x - axis.origin) > 1e-12 * axis.scale;
    SELECT avg(u), stddev_pop(u) INTO axis.centre, axis.scale
    FROM (SELECT asinh((x - axis.origin + 1e-50) / axis.width) AS u FROM unnest(observed) AS x) AS logs;
    RETURN axis;
END
$$;

-- The axes, with each feature shrunk as far as it is less relevant than the best, so that K-means spends its clusters
-- where the classes differ. Relevance is chi squared per row, of class against the feature in bins of half a standard
-- deviation, less what chance would give.
CREATE OR REPLACE FUNCTION spoor._bkm_focused(sample regclass, axes spoor._bkm_axis[])
RETURNS spoor._bkm_axis[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE spoor._fill($sql$
        WITH cells AS (
            SELECT j, class, CASE WHEN z IS NULL THEN 6 ELSE least(greatest(floor(2 * z + 0.501), -5), 5) END AS bin,
                   count(*)::float8 AS n
            FROM (SELECT class, unnest(ARRAY[{places}]) AS j, unnest(ARRAY[{values}]) AS z
                  FROM (SELECT class, {standardised} FROM {sample}) AS points) AS cells
            GROUP BY 1, 2, 3
        ), terms AS (
            SELECT *, n * n / sum(n) OVER (PARTITION BY j, class) / sum(n) OVER (PARTITION BY j, bin) AS term FROM cells
        ), relevances AS (
            SELECT j, greatest(sum(term) - 1 - (count(DISTINCT bin) - 1) * (count(DISTINCT class) - 1) / sum(n), 1e-9)
                   AS relevance
            FROM terms GROUP BY j
        )
        SELECT ARRAY(
            SELECT (centre, scale / greatest((relevance / max(relevance) OVER ()) ^ 0.75, 0.05),
                    origin, width)::spoor._bkm_axis
            FROM unnest($1) WITH ORDINALITY AS axis JOIN relevances ON j = ordinality ORDER BY j)
    $sql$, 'places', spoor._for_each('%s', cardinality(axes)), 'values', spoor._for_each('z%s', cardinality(axes)),
    'standardised', spoor._bkm_standardised(axes), 'sample', sample::text) INTO axes USING axes;
    RETURN axes;
END
$$;

-- Sums must be taken about a value near the data, or a large mean cancels a small variance.
-- This gives such a value to each axis that has none, reading only until it has found one.
CREATE OR REPLACE FUNCTION spoor._bkm_centred(source regclass, bkm spoor._bkm)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given text := spoor._bkm_features(source, bkm, spoor._bkm_label_and_weight(source, bkm));
    wanted text;
    seen float8[];
BEGIN
    LOOP
        SELECT string_agg(format('abs(x%s) <= 1e50', ordinality), ' OR ') INTO wanted
        FROM unnest(bkm.axes) WITH ORDINALITY WHERE centre IS NULL;
        EXIT WHEN wanted IS NULL;
        EXECUTE format(
            'SELECT ARRAY[%s] FROM (SELECT * FROM %s WHERE label IS NOT NULL AND (%s) LIMIT 16) AS head'
            ' HAVING count(*) > 0',
            spoor._for_each('min(x%1$s) FILTER (WHERE abs(x%1$s) <= 1e50)', bkm.dimensions), given, wanted) INTO seen;
        bkm.axes := ARRAY(
            SELECT (coalesce(centre, CASE WHEN seen IS NULL THEN 0 ELSE seen[ordinality] END),
                    scale, origin, width)::spoor._bkm_axis
            FROM unnest(bkm.axes) WITH ORDINALITY ORDER BY ordinality);
    END LOOP;
    RETURN bkm;
END
$$;
