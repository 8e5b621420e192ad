-- Which rows a model has learnt from, for update jobs.

-- The greatest value of each ordering column in the sums of labelled rows. Times are put into UTC, as they are recorded.
CREATE OR REPLACE FUNCTION spoor._bkm_newest(sums spoor._bkm_sums[])
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
    SELECT coalesce(jsonb_object_agg(key, place ORDER BY CASE jsonb_typeof(place) WHEN 'number' THEN place END,
                                                         place #>> '{}' COLLATE "C"), '{}')
    FROM unnest(_bkm_newest.sums) AS own, jsonb_each(own.newest), LATERAL (
        SELECT CASE WHEN value #>> '{}' ~ 'T.*[-+]' THEN to_jsonb((value #>> '{}')::timestamptz) ELSE value END
    ) AS zoned (place)
    WHERE label IS NOT NULL AND value <> 'null'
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
        draft, source, format('%s IS NOT NULL', spoor._bkm_teaching(source, bkm) ->> 'label'),
        sum(members)::bigint - coalesce((earlier.summary ->> 'rows')::bigint, 0), earlier.id, newest => bkm.newest)
    FROM unnest(bkm.clusters);
    RETURN draft;
END
$$;
