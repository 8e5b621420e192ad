-- Which rows a model has learnt from, for update jobs.

-- An aggregate of the ordering columns o1, o2, ...: an object with the greatest value of each.
CREATE OR REPLACE FUNCTION spoor._bkm_newest_expression(ordering text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('jsonb_build_object(%s)', string_agg(format('%L, max(o%s)', name, n), ', '))
    FROM unnest(ordering) WITH ORDINALITY AS listed (name, n)
$$;

-- Several such objects as one. Times are put into UTC, as they are recorded.
CREATE OR REPLACE FUNCTION spoor._bkm_newest(parts jsonb[])
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
    SELECT coalesce(jsonb_object_agg(key, place ORDER BY CASE jsonb_typeof(place) WHEN 'number' THEN place END,
                                                         place #>> '{}' COLLATE "C"), '{}')
    FROM unnest(parts) AS part, jsonb_each(part), LATERAL (
        SELECT CASE WHEN value #>> '{}' ~ 'T.*[-+]' THEN to_jsonb((value #>> '{}')::timestamptz) ELSE value END
    ) AS zoned (place)
    WHERE value <> 'null'
$$;

-- Stores a model as a draft that records them. `earlier` is the version that an update adds to.
CREATE OR REPLACE FUNCTION spoor._bkm_store_learnt(
    bkm spoor._bkm, source regclass, settings jsonb, earlier spoor._model_versions DEFAULT NULL
)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft bigint := spoor._bkm_store(bkm, source, settings);
BEGIN
    PERFORM spoor._note_learnt_rows(
        draft, source, format('%s IS NOT NULL', spoor._bkm_label_and_weight(source, bkm) ->> 'label'),
        sum(members)::bigint - coalesce((earlier.summary ->> 'rows')::bigint, 0), earlier.id, newest => bkm.newest)
    FROM unnest(bkm.clusters);
    RETURN draft;
END
$$;
