-- A profile says how a sample of rows is spread over each feature, for spoor.drift. It holds counts in bins, and no
-- row's value. A number's bins are narrow about its middle and widen toward the tails. A category's are its levels,
-- with 0 for an unknown value. Times move on by nature, so of them, as of any other part, it only counts the NULLs.

-- The features that a profile follows, by their place in the model.
CREATE OR REPLACE FUNCTION spoor._bkm_profiled(bkm spoor._bkm)
RETURNS TABLE (j integer, name text, form text)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH features AS (
        SELECT j::integer, kind IS NULL OR kind = 'key' AS has_values, name, column_name
        FROM unnest(spoor._bkm_feature_names(bkm), bkm.features, bkm.parts) WITH ORDINALITY
            AS listed (name, column_name, kind, key, is_text, first_day, last_day, j)
    )
    SELECT j, name, CASE WHEN j IN (SELECT feature FROM unnest(bkm.categories)) THEN 'category' ELSE 'number' END
    FROM features WHERE has_values
    UNION ALL
    SELECT min(j), column_name, 'presence' FROM features GROUP BY column_name HAVING NOT bool_or(has_values)
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_profile_size(bkm spoor._bkm)
RETURNS integer
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT greatest(spoor._bkm_sample_size(bkm) / 4, 1000) $$;

-- Columns has1, has2, ... for _bkm_features to carry, since a category's x is NULL for an unknown value too.
CREATE OR REPLACE FUNCTION spoor._bkm_presence(bkm spoor._bkm)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(jsonb_object_agg('has' || j, format('%I IS NOT NULL', bkm.features[j])), '{}')
    FROM spoor._bkm_profiled(bkm) WHERE form <> 'number'
$$;

-- Rows for a profile, as a FROM item with those columns and the features. These are drawn by where they lie.
CREATE OR REPLACE FUNCTION spoor._bkm_drawn_rows(source regclass, bkm spoor._bkm, only_labelled boolean)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
AS $$
DECLARE
    size integer := spoor._bkm_profile_size(bkm);
    wanted text := spoor._fill('SELECT {columns} FROM {source} {drawn} WHERE {label} IS NOT NULL',
        'columns', spoor._column_list(spoor._bkm_columns(bkm)), 'source', source::text,
        'label', CASE WHEN only_labelled THEN spoor._bkm_label_and_weight(source, bkm) ->> 'label' ELSE 'TRUE' END);
    sample regclass;
BEGIN
    PERFORM spoor._bkm_check_features(source, bkm);
    IF spoor._has_pages(source) THEN
        sample := spoor._work_table(spoor._fill(wanted, 'drawn', format(
            'TABLESAMPLE BERNOULLI (%s) REPEATABLE (0)',
            least(100, 100 * size / (spoor._estimated_rows(source) + 1)))));
    END IF;
    -- A view cannot be sampled so, and a table with few labels gives too few rows.
    IF sample IS NULL OR spoor._count_rows(sample) < least(size, spoor._estimated_rows(source)) / 2 THEN
        sample := spoor._work_table(format('%s ORDER BY hashint8(row_number() OVER ()) LIMIT %s',
                                           spoor._fill(wanted, 'drawn', ''), size));
    END IF;
    RETURN spoor._bkm_features(sample, bkm, spoor._bkm_presence(bkm));
END
$$;

-- The same from a table of _bkm_sample, which costs no scan and does not depend on where rows lie. Each class was
-- drawn at its own rate, and is thinned to its share of the `labelled` rows.
CREATE OR REPLACE FUNCTION spoor._bkm_thinned_rows(
    sample regclass, bkm spoor._bkm, rates double precision[], labelled bigint
)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('(SELECT * FROM %s WHERE floor(n * %2$s) > floor((n - 1) * %2$s)) AS given', sample, format(
        '(%L::float8[])[class]',
        ARRAY(SELECT spoor._bkm_profile_size(bkm) / rate / labelled FROM unnest(rates) AS rate)))
$$;

-- A work table (j, x) of the profiled features in such rows. x is NULL only where the value is.
CREATE OR REPLACE FUNCTION spoor._bkm_profile_cells(given text, bkm spoor._bkm)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT spoor._work_table(format(
        'SELECT unnest(ARRAY[%s]) AS j, unnest(ARRAY[%s]::float8[]) AS x FROM %s', string_agg(j::text, ', '),
        string_agg(format(CASE form WHEN 'number' THEN 'x%s'
                                    WHEN 'category' THEN 'CASE WHEN has%1$s THEN coalesce(x%1$s, 0) END'
                                    ELSE 'CASE WHEN has%s THEN 0 END' END, j), ', '), given))
    FROM spoor._bkm_profiled(bkm)
$$;

-- The cells, counted in the bins of `grids`. A value that is not finite counts as NULL.
CREATE OR REPLACE FUNCTION spoor._bkm_histograms(cells regclass, grids spoor._bkm_histogram[])
RETURNS spoor._bkm_histogram[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    histograms spoor._bkm_histogram[];
BEGIN
    EXECUTE format($sql$
        WITH counted AS (
            SELECT feature, centre, width, count(*)::integer AS size,
                   CASE WHEN width IS NULL THEN x
                        WHEN abs(x) <= 1e50 THEN round(4 * asinh((x - centre + 1e-60) / width)) END::integer AS bin
            FROM %s JOIN unnest($1) ON feature = j GROUP BY feature, centre, width, bin
        )
        SELECT ARRAY(SELECT (feature, centre, width, array_agg(bin ORDER BY bin), array_agg(size ORDER BY bin)
                            )::spoor._bkm_histogram
                     FROM counted GROUP BY feature, centre, width ORDER BY feature)
    $sql$, cells) INTO histograms USING grids;
    RETURN histograms;
END
$$;

-- A number's grid lies about the mean of its middle half, in units of that half's width or else of its deviation.
CREATE OR REPLACE FUNCTION spoor._bkm_profile(given text, bkm spoor._bkm)
RETURNS spoor._bkm_histogram[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    cells regclass := spoor._bkm_profile_cells(given, bkm);
    grids spoor._bkm_histogram[];
BEGIN
    EXECUTE format($sql$
        WITH quartiles AS MATERIALIZED (
            SELECT j, percentile_disc('{0.25, 0.75}'::float8[]) WITHIN GROUP (ORDER BY x) AS ends,
                   stddev_pop(x + 1e-60) AS deviation
            FROM %1$s WHERE abs(x) <= 1e50 GROUP BY j
        ), middles AS (
            SELECT j, avg(x + 1e-60) AS centre,
                   greatest(coalesce(nullif(min(ends[2] - ends[1]), 0), min(deviation)), 1e-40) AS width
            FROM %1$s JOIN quartiles USING (j) WHERE x BETWEEN ends[1] AND ends[2] GROUP BY j
        )
        SELECT array_agg((j, coalesce(centre, 0),
                          CASE form WHEN 'number' THEN greatest(width, 1e-9 * abs(centre), 1e-40) END,
                          NULL, NULL)::spoor._bkm_histogram)
        FROM spoor._bkm_profiled($1) LEFT JOIN middles USING (j)
    $sql$, cells) INTO grids USING bkm;
    RETURN spoor._bkm_histograms(cells, grids);
END
$$;
