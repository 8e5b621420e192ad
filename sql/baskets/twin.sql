-- The condition on rows to train on: all that are usable, or whole customers and baskets, chosen by
-- a hash, until there are max_rows.
CREATE OR REPLACE FUNCTION spoor._basket_sample(
    source regclass, basket text, item text, customer text, max_rows bigint, seed bigint,
    OUT condition text, OUT unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    usable text := format('%s AND %s', spoor._is_given(basket), spoor._is_given(item));
    lot text := format('hashtextextended(coalesce(%s, %s) COLLATE "C", %L) & 65535',
                       spoor._key_text(source, coalesce(customer, basket)), spoor._key_text(source, basket), seed);
    last_lot bigint;
BEGIN
    EXECUTE spoor._fill($sql$
        WITH lots AS (
            SELECT CASE WHEN {usable} THEN {lot} END AS lot, count(*) AS size FROM {source} GROUP BY 1
        ), running AS (
            SELECT lot, size, sum(size) OVER (ORDER BY lot NULLS LAST) - size AS earlier FROM lots
        )
        SELECT max(lot) FILTER (WHERE earlier < $1), coalesce(sum(size) FILTER (WHERE lot IS NULL), 0)
        FROM running
    $sql$, 'source', source::text, 'usable', usable, 'lot', lot) INTO last_lot, unusable USING max_rows;
    condition := format('%s AND %s <= %L', usable, lot, last_lot);
END
$$;

-- The seconds by which local time is ahead of UTC. `moment` is the column as a timestamptz. Local time is that of
-- the timezone setting, unless the column has no zone and so is taken as it stands.
CREATE OR REPLACE FUNCTION spoor._utc_offset_expression(source regclass, ts text, moment text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN ts IS NULL THEN '0::float8'
                WHEN spoor._column_type(source, ts) = ANY('{timestamp, date}'::regtype[]) THEN '0::float8'
                ELSE format($sql$date_part('timezone', %s)$sql$, moment) END
$$;

-- The columns seconds and utc_offset, as Python reads them. A time that is unknown or out of reach counts as later
-- than any other in its basket.
CREATE OR REPLACE FUNCTION spoor._basket_time_columns(source regclass, ts text)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unit text := CASE WHEN spoor._is_number(spoor._column_type(source, ts)) THEN spoor._epoch_unit(source, ts) END;
    moment record := spoor._time_expressions(source, ts, unit);
    if_known text := 'CASE WHEN abs(%s) < 2e11 THEN %s ELSE %L END';
    utc_offset text := spoor._utc_offset_expression(source, ts, moment.ts);
BEGIN
    RETURN jsonb_build_object(
        'seconds', ARRAY[format(if_known, moment.seconds, moment.seconds, 'Infinity'), 'float8'],
        'utc_offset', ARRAY[format(if_known, moment.seconds, utc_offset, 0), 'float8']);
END
$$;

-- The named columns as the text of one JSON object; NULL if there are none.
CREATE OR REPLACE FUNCTION spoor._details_expression(source regclass, details text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._in_range('the number of details', coalesce(cardinality(details), 0), 0, 50);
    SELECT spoor._column_type(source, name) FROM unnest(details) AS name;
    SELECT 'jsonb_build_object(' || string_agg(format('%1$L, %1$I', name), ', ') || ')::text'
    FROM unnest(details) AS name;
$$;

CREATE OR REPLACE FUNCTION spoor.train_baskets(
    model text,
    source regclass,
    basket text DEFAULT 'basket',
    item text DEFAULT 'item',
    customer text DEFAULT NULL,
    ts text DEFAULT NULL,
    max_rows bigint DEFAULT 2000000,
    seed bigint DEFAULT 0,
    sessions regclass DEFAULT NULL,
    id text DEFAULT '',
    actor text DEFAULT '',
    event text DEFAULT '',
    details text[] DEFAULT NULL
)
RETURNS TABLE (
    version integer, baskets bigint, items bigint, customers bigint, groups bigint, blocks bigint, unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
DECLARE
    settings jsonb := jsonb_build_object(
        'basket', basket, 'item', item, 'customer', customer, 'ts', ts, 'details', details,
        'max_rows', max_rows, 'seed', seed);
    carried text;
    work regclass;
    columns jsonb;
    condition text;
    draft bigint;
    summary jsonb;
BEGIN
    PERFORM spoor._require_python('spoor.train_baskets');
    PERFORM spoor._check_model_name(model, 'baskets');
    PERFORM spoor._check_limits(settings, '{"max_rows": [1, 1e9]}');
    draft := spoor._draft_version('baskets', source, settings || CASE WHEN sessions IS NULL THEN '{}'
        ELSE jsonb_build_object('sessions', sessions, 'id', id, 'actor', actor, 'event', event) END);
    carried := spoor._details_expression(source, details);
    work := spoor._session_baskets(
        source, sessions, basket, item, id, actor, coalesce(ts, ''), event, customer, ts, carried);
    IF work IS NOT NULL THEN
        SELECT work, 'basket', 'item', CASE WHEN customer IS NOT NULL THEN 'customer' END,
               CASE WHEN ts IS NOT NULL THEN 'ts' END, CASE WHEN carried IS NOT NULL THEN 'details' END
        INTO source, basket, item, customer, ts, carried;
    END IF;
    columns := jsonb_build_object('basket', spoor._whole_key(source, basket), 'item', spoor._whole_key(source, item));
    IF customer IS NOT NULL THEN
        columns := columns || jsonb_build_object(
            'customer', spoor._whole_key(source, customer),
            'has_customer', ARRAY[spoor._is_given(customer), 'boolean']);
    END IF;
    IF ts IS NOT NULL THEN
        columns := columns || spoor._basket_time_columns(source, ts);
    END IF;
    IF carried IS NOT NULL THEN
        columns := columns || jsonb_build_object('details', ARRAY[carried, 'text']);
    END IF;

    SELECT * INTO condition, unusable FROM spoor._basket_sample(source, basket, item, customer, max_rows, seed);
    summary := spoor._kernel('baskets.routines.train', jsonb_build_object(
        'version_id', draft, 'source', source, 'columns', columns, 'where', condition, 'seed', seed));
    version := spoor._publish_version(draft, model, summary || jsonb_build_object('unusable', unusable));
    RETURN QUERY
    SELECT version, s.*, unusable
    FROM jsonb_to_record(summary) AS s (baskets bigint, items bigint, customers bigint, groups bigint, blocks bigint);
END
$$;
COMMENT ON FUNCTION spoor.train_baskets IS
'Learns a synthetic twin of real baskets: their lengths, the popularity of items and which go together.
Given customer it learns repeat purchases and each item''s Gamma parameters. Given ts it learns the hours,
weekdays, trend and closed days, in the time zone that is set. `details` names further columns, such as
price and quantity, for spoor.generate_basket_details. Beyond max_rows it trains on a sample of whole
customers or baskets. Rows without a basket or an item are counted as unusable. The model holds no basket
or customer id, but is no privacy guarantee. Given `sessions`, an output of spoor.sessionize, each session
is a basket.';

CREATE OR REPLACE FUNCTION spoor._check_twin_arguments(given jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_limits(given, '{"baskets": [0, 1e15]}');
    PERFORM spoor._current_version(given ->> 'model', 'baskets');
END
$$;

CREATE OR REPLACE FUNCTION spoor.generate_baskets(model text, baskets bigint, seed bigint DEFAULT 0)
RETURNS TABLE (basket bigint, item text, customer bigint, ts timestamptz)
LANGUAGE sql STABLE PARALLEL UNSAFE
AS $$
    SELECT pg_catalog.unnest(chunk[1]::bigint[]), pg_catalog.unnest(chunk[2]::pg_catalog.text[]),
           pg_catalog.unnest(pg_catalog.array_replace(chunk[3]::bigint[], 0::bigint, NULL)),
           pg_catalog.to_timestamp(pg_catalog.float8div(pg_catalog.unnest(chunk[4]::bigint[]), 1e6))
    FROM (SELECT spoor._chunks(spoor._generator('generate_baskets'), (
        SELECT pg_catalog.to_jsonb(given) FROM (SELECT model, baskets, seed) AS given))) AS chunks (chunk)
$$;
COMMENT ON FUNCTION spoor.generate_baskets IS
'Any number of baskets from a model of spoor.train_baskets. customer and ts are NULL unless it was
trained with them. More baskets come from more customers, over the same period.';

CREATE OR REPLACE FUNCTION spoor.generate_basket_details(model text, baskets bigint, seed bigint DEFAULT 0)
RETURNS TABLE (basket bigint, item text, customer bigint, ts timestamptz, details jsonb)
LANGUAGE sql STABLE PARALLEL UNSAFE
AS $$
    SELECT pg_catalog.unnest(chunk[1]::bigint[]), pg_catalog.unnest(chunk[2]::pg_catalog.text[]),
           pg_catalog.unnest(pg_catalog.array_replace(chunk[3]::bigint[], 0::bigint, NULL)),
           pg_catalog.to_timestamp(pg_catalog.float8div(pg_catalog.unnest(chunk[4]::bigint[]), 1e6)),
           pg_catalog.unnest(chunk[5]::pg_catalog.jsonb[])
    FROM (SELECT spoor._chunks(spoor._generator('generate_basket_details'), (
        SELECT pg_catalog.to_jsonb(given) FROM (SELECT model, baskets, seed) AS given))) AS chunks (chunk)
$$;
COMMENT ON FUNCTION spoor.generate_basket_details IS
'The rows of spoor.generate_baskets, each with an object of the columns that were named as `details` in
training. Their values are those of one real row with that item.';

CREATE OR REPLACE FUNCTION spoor.twin_items(model text)
RETURNS TABLE (
    item text, support double precision, shape double precision, scale double precision,
    scale_per_day double precision
)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT i.item, i.support, i.shape, i.scale,
           i.scale * 86400 / jsonb_path_query_first(
               v.parameters, '($.times[last] - $.times[0]) ? (@ > 1e-9 && @ < 1e14)', silent => TRUE)::float8
    FROM spoor._current_version(model, 'baskets') AS v
    JOIN spoor._basket_items AS i ON i.version_id = v.id
    ORDER BY i.support DESC, i.number
$$;
COMMENT ON FUNCTION spoor.twin_items IS
'A twin''s items. If it was trained with customers, shape and scale are those of the Gamma distribution
of their purchase rates over the whole period; with times too, scale_per_day is the scale for one day.';
