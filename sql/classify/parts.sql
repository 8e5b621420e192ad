-- Features that are a part of a column: that it is missing, a time's trend, hour, weekday or month, or a key of a
-- JSON object. Such a column stands in the model's `features` once for each part.

CREATE OR REPLACE FUNCTION spoor._bkm_is_time(column_type regtype)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT column_type = ANY('{timestamp, timestamptz, date}'::regtype[]) $$;

-- The start of a time in ISO 8601, as CSV files and data frames leave it in a text column.
CREATE OR REPLACE FUNCTION spoor._bkm_time_pattern()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT '^[12][0-9]{3}-(0[1-9]|1[0-2])-[0-3][0-9]($|[T ][0-2][0-9]:)' $$;

-- The columns that a model reads, each once.
CREATE OR REPLACE FUNCTION spoor._bkm_columns(bkm spoor._bkm)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(SELECT name FROM unnest(bkm.features) WITH ORDINALITY AS listed (name, j)
                 GROUP BY name ORDER BY min(j))
$$;

-- The expression of a part of `value`. A time with a zone is read in UTC, and one in text as it is written.
-- The trend stops at the times that training saw, since a normal density says nothing sound beyond them.
CREATE OR REPLACE FUNCTION spoor._bkm_part_expression(value text, part spoor._bkm_part, is_text boolean)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
    WITH clock (condition, moment) AS (
        SELECT format('isfinite(%s)', value),
               format($sql$timezone('UTC', to_timestamp(date_part('epoch', %s)))$sql$, value)
        WHERE NOT is_text
        UNION ALL
        SELECT format('%s::text COLLATE "C" ~ %L', value, spoor._bkm_time_pattern()), spoor._fill($sql$(
            make_date(substr({value}, 1, 4)::integer, substr({value}, 6, 2)::integer, 1) + make_interval(
                days => substr({value}, 9, 2)::integer - 1, hours => ('0' || substr({value}, 12, 2))::integer))$sql$,
            'value', value || '::text')
        WHERE is_text
    )
    SELECT spoor._fill(CASE coalesce(part.kind, 'whole')
        WHEN 'whole' THEN '{value}'
        WHEN 'missing' THEN '({value} IS NULL)'
        WHEN 'key' THEN $sql$(CASE jsonb_typeof({value} -> {key})
            WHEN 'number' THEN ({value} -> {key})::float8 END)$sql$
        WHEN 'trend' THEN $sql$(CASE WHEN {condition}
            THEN least(greatest(date_part('epoch', {moment}) / 86400, {first}), {last}) END)$sql$
        ELSE '(CASE WHEN {condition} THEN to_char({moment}, {format}) END)' END,
        'value', value, 'key', quote_nullable(part.key), 'condition', condition, 'moment', moment,
        'first', quote_nullable(part.first_day), 'last', quote_nullable(part.last_day),
        'format', quote_literal(CASE part.kind WHEN 'hour' THEN 'HH24' WHEN 'weekday' THEN 'Dy' ELSE 'Mon' END))
    FROM clock
$$;

-- The expression of each feature's own value. With no source, columns have the types that they had in training.
CREATE OR REPLACE FUNCTION spoor._bkm_value_expressions(source regclass, bkm spoor._bkm)
RETURNS text[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts spoor._bkm_part[] := bkm.parts;
BEGIN
    RETURN ARRAY(
        SELECT CASE WHEN (parts[j]).kind IS NULL THEN quote_ident(name) ELSE spoor._bkm_part_expression(
            quote_ident(name), parts[j], CASE WHEN source IS NULL THEN (parts[j]).is_text IS TRUE
                                              ELSE spoor._bkm_is_category(spoor._column_type(source, name)) END) END
        FROM unnest(bkm.features) WITH ORDINALITY AS listed (name, j) ORDER BY j);
END
$$;

-- The model with other features, given in order. Its categories have no levels yet.
CREATE OR REPLACE FUNCTION spoor._bkm_with_features(source regclass, bkm spoor._bkm, wanted spoor._bkm_feature[])
RETURNS spoor._bkm
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT coalesce(array_agg(name ORDER BY ordinality), '{}'), count(*),
           CASE WHEN count((part).kind) > 0 THEN array_agg(part ORDER BY ordinality) END,
           coalesce(array_agg((ordinality, 0, '{}')::spoor._bkm_category ORDER BY ordinality) FILTER (
               WHERE CASE WHEN (part).kind IS NOT NULL THEN (part).kind NOT IN ('trend', 'key')
                          ELSE spoor._bkm_is_category(spoor._column_type(source, name)) AND NOT bkm.classic END), '{}')
    INTO bkm.features, bkm.dimensions, bkm.parts, bkm.categories
    FROM unnest(wanted) WITH ORDINALITY;
    PERFORM spoor._bkm_require_features(source, bkm);
    IF bkm.dimensions > 500 THEN
        PERFORM spoor._bkm_too_many_features(bkm);
    END IF;
    RETURN bkm;
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_listed_features(bkm spoor._bkm)
RETURNS TABLE (j integer, name text, part spoor._bkm_part)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT j, bkm.features[j], bkm.parts[j] FROM generate_subscripts(bkm.features, 1) AS j $$;

-- The 100 keys that most often hold a number in a jsonb column.
CREATE OR REPLACE FUNCTION spoor._bkm_numeric_keys(source regclass, name text)
RETURNS SETOF text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        SELECT pair.key FROM (SELECT {name} AS object FROM {source} WHERE jsonb_typeof({name}) = 'object') AS objects,
             jsonb_each(object) AS pair
        WHERE jsonb_typeof(pair.value) = 'number' GROUP BY pair.key
        ORDER BY count(*) DESC, pair.key COLLATE "C" LIMIT 100
    $sql$, 'name', quote_ident(name), 'source', source::text);
END
$$;

-- The features that some columns give before their values are looked at: a time's trend, a JSON object's keys,
-- or the column itself.
CREATE OR REPLACE FUNCTION spoor._bkm_first_features(source regclass, columns text[], classic boolean)
RETURNS spoor._bkm_feature[]
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg((name, (kind, key, FALSE, NULL, NULL))::spoor._bkm_feature ORDER BY place, key COLLATE "C")
    FROM unnest(columns) WITH ORDINALITY AS listed (name, place), spoor._column_type(source, name) AS found,
         LATERAL (SELECT CASE WHEN classic THEN NULL WHEN spoor._bkm_is_time(found) THEN 'trend'
                              WHEN found = 'jsonb'::regtype THEN 'key' END AS kind) AS kinds,
         unnest(CASE kind WHEN 'key' THEN ARRAY(SELECT spoor._bkm_numeric_keys(source, name))
                          ELSE '{NULL}' END) AS key
$$;
