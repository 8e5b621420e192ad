-- What the labelled rows show of the columns: which are row numbers, and which of their parts are worth a feature.

-- One scan for each column's number of values and its ends: as numbers, or as days for a time.
-- A text column whose first and last values are both times counts as one.
CREATE OR REPLACE FUNCTION spoor._bkm_column_ranges(source regclass, bkm spoor._bkm, columns text[])
RETURNS TABLE (name text, labelled bigint, filled bigint, low double precision, high double precision)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    trend CONSTANT spoor._bkm_part := ('trend', NULL, NULL, NULL, NULL);
    aggregates text;
BEGIN
    SELECT string_agg(format('ARRAY[count(%I), %s, %s]::float8[]', listed.name, ends[1], ends[2]), ', ' ORDER BY place)
    INTO aggregates
    FROM unnest(columns) WITH ORDINALITY AS listed (name, place), spoor._column_type(source, listed.name) AS type,
         LATERAL (SELECT ARRAY(
             SELECT CASE
                 WHEN spoor._is_integer(type) THEN format('%s(%I)', pick, listed.name)
                 WHEN spoor._bkm_is_time(type) THEN spoor._bkm_part_expression(
                     format('(%1$s(%2$I) FILTER (WHERE isfinite(%2$I)))', pick, listed.name), trend, FALSE)
                 WHEN type IN ('text'::regtype, 'varchar'::regtype) THEN spoor._bkm_part_expression(
                     format('%s(%s)', pick, spoor._text_expression(source, listed.name)), trend, TRUE)
                 ELSE 'NULL' END
             FROM unnest('{min, max}'::text[]) AS pick)) AS picked (ends);
    IF aggregates IS NOT NULL THEN
        RETURN QUERY EXECUTE format($sql$
            WITH totals AS MATERIALIZED (SELECT count(*) AS size, ARRAY[%s] AS found FROM %s WHERE %s IS NOT NULL)
            SELECT name, size, found[j][1]::bigint, found[j][2], found[j][3]
            FROM totals, unnest($1) WITH ORDINALITY AS listed (name, j)
        $sql$, aggregates, source, spoor._bkm_label_and_weight(source, bkm) ->> 'label') USING columns;
    END IF;
END
$$;

-- Whether integers number the rows: they are all different, though so close that chance would make seven pairs equal.
-- Where rows were sorted by class, such a column would seem to tell all.
CREATE OR REPLACE FUNCTION spoor._bkm_is_row_number(
    source regclass, bkm spoor._bkm, name text, filled bigint, span double precision
)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    distinct_values bigint;
BEGIN
    IF span + 1 BETWEEN filled AND filled::float8 * filled / 14 THEN
        EXECUTE format('SELECT count(*) FROM (SELECT %1$I FROM %2$s WHERE %1$I IS NOT NULL AND %3$s IS NOT NULL'
                       ' GROUP BY 1) AS found', name, source, spoor._bkm_label_and_weight(source, bkm) ->> 'label')
        INTO distinct_values;
    END IF;
    RETURN coalesce(distinct_values = filled, FALSE);
END
$$;

-- Those of some parts that go with the label, by a chi-squared test that chance passes about once in a thousand times.
-- A trend is cut into twelve spans of time.
CREATE OR REPLACE FUNCTION spoor._bkm_informative(source regclass, bkm spoor._bkm, candidates spoor._bkm_feature[])
RETURNS spoor._bkm_feature[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    informative spoor._bkm_feature[];
BEGIN
    IF candidates = '{}' THEN
        RETURN candidates;
    END IF;
    EXECUTE spoor._fill($sql$
        WITH cells AS MATERIALIZED (
            SELECT place, value, label, count(*)::float8 AS n
            FROM (SELECT unnest(ARRAY[{places}]) AS place, unnest(ARRAY[{values}]) AS value, {label} AS label
                  FROM {source} WHERE {label} IS NOT NULL) AS cells
            WHERE value IS NOT NULL GROUP BY place, value, label
        ), terms AS (
            SELECT *, n * n / sum(n) OVER (PARTITION BY place, label) / sum(n) OVER (PARTITION BY place, value) AS term
            FROM cells
        ), tests AS (
            SELECT place, (sum(term) - 1) * sum(n) AS chi_square,
                   (count(DISTINCT value) - 1) * (count(DISTINCT label) - 1) AS freedom
            FROM terms GROUP BY place
        )
        SELECT ARRAY(SELECT $1[place] FROM tests WHERE chi_square > freedom + 3 * sqrt(2 * freedom) + 6 ORDER BY place)
    $sql$, 'places', spoor._for_each('%s', cardinality(candidates)), 'source', source::text,
    'label', spoor._bkm_label_and_weight(source, bkm) ->> 'label', 'values', (
        SELECT string_agg(CASE (part).kind WHEN 'trend' THEN format(
            'width_bucket(%s, %L, %L, 12)', value, (part).first_day, (part).last_day + 1e-3) ELSE value END
            || '::text COLLATE "C"', ', ' ORDER BY place)
        FROM unnest(candidates) WITH ORDINALITY AS listed (name, part, place),
             spoor._bkm_part_expression(quote_ident(name), part, (part).is_text) AS value))
    INTO informative USING candidates;
    RETURN informative;
END
$$;

-- A blank model with the parts that go with the label, and without row numbers and times that have no such part.
-- A column that the user named stays. Only a tuned model gets features for missing values and for times in text.
CREATE OR REPLACE FUNCTION spoor._bkm_surveyed(source regclass, bkm spoor._bkm, settings jsonb)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    picks boolean := settings ? 'picks_features';
    derives boolean := spoor._bkm_derives_features(settings);
    candidates spoor._bkm_feature[] := '{}';
    informative spoor._bkm_feature[];
    faults jsonb := '{}';
    ranged record;
BEGIN
    IF bkm.is_array OR bkm.classic THEN
        RETURN bkm;
    END IF;
    FOR ranged IN
        SELECT * FROM spoor._bkm_column_ranges(source, bkm, ARRAY(
            SELECT name FROM unnest(spoor._bkm_columns(bkm)) AS name, spoor._column_type(source, name) AS type
            WHERE derives OR spoor._bkm_is_time(type) OR picks AND spoor._is_integer(type)
        )), spoor._column_type(source, name) AS type
    LOOP
        IF derives AND ranged.filled BETWEEN 1 AND ranged.labelled - 1 THEN
            candidates := candidates || (ranged.name, ('missing', NULL, FALSE, NULL, NULL))::spoor._bkm_feature;
        END IF;
        IF spoor._is_integer(ranged.type) THEN
            IF picks AND spoor._bkm_is_row_number(source, bkm, ranged.name, ranged.filled, ranged.high - ranged.low)
            THEN
                faults := faults || jsonb_build_object(ranged.name, 'it numbers the rows');
            END IF;
        ELSIF ranged.low <= ranged.high THEN
            candidates := candidates || ARRAY(
                SELECT (ranged.name, (kind, NULL, NOT spoor._bkm_is_time(ranged.type), ranged.low, ranged.high)
                       )::spoor._bkm_feature
                FROM unnest('{trend, hour, weekday, month}'::text[]) AS kind);
        END IF;
        IF picks AND spoor._bkm_is_time(ranged.type) THEN
            faults := faults || jsonb_build_object(ranged.name, 'no part of this time goes with the label');
        END IF;
    END LOOP;
    informative := spoor._bkm_informative(source, bkm, candidates);
    bkm.left_out := bkm.left_out || faults;
    RETURN spoor._bkm_with_features(source, bkm, ARRAY(
        SELECT (name, part)::spoor._bkm_feature FROM (
            SELECT name, part, j FROM spoor._bkm_listed_features(bkm)
            WHERE NOT faults ? name
                AND name NOT IN (SELECT name FROM unnest(informative) WHERE (part).kind <> 'missing')
            UNION ALL
            SELECT name, part, bkm.dimensions + ordinality FROM unnest(informative) WITH ORDINALITY
        ) AS kept ORDER BY array_position(bkm.features, name), j));
END
$$;

-- A number with many values, most of them rare or not whole, is a measurement. `sizes` are the classes' rows.
CREATE OR REPLACE FUNCTION spoor._bkm_refuse_measurement(source regclass, bkm spoor._bkm, labels text[], sizes bigint[])
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF spoor._is_number(spoor._column_type(source, bkm.label_column)) AND (
        SELECT count(*) > 20 AND bool_or(label::numeric <> round(label::numeric))
            OR count(*) > 30 AND avg((size = 1)::integer) > 0.1
            OR count(*) > 100 AND avg((size < 20)::integer) > 0.5
        FROM unnest(labels, sizes) AS classes (label, size)
    ) THEN
        RAISE data_exception USING
            MESSAGE = format('column %I of %s looks like a measurement, not a class: it has %s different numbers',
                             bkm.label_column, source, cardinality(labels)),
            HINT = 'Put it into bins in a view, as width_bucket does. If the numbers are codes, cast them to text.';
    END IF;
END
$$;
