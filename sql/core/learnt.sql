-- A version's record of the newest rows that it has learnt from: {table: {column: value}}.
-- An update job goes on from there. A table without values was read, but it is not known how far.

-- Whether a column of this type can tell new rows from old ones.
CREATE OR REPLACE FUNCTION spoor._orders_rows(column_type regtype)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._is_number(column_type) OR column_type = ANY('{timestamp, timestamptz, date}'::regtype[]) $$;

-- Among the rows that meet a condition, the value of `place` in the one that comes after `skipped`
-- others, in a form that any session reads alike.
CREATE OR REPLACE FUNCTION spoor._value_at(source regclass, among text, place text, direction text, skipped bigint)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
SET extra_float_digits = 1
AS $$
DECLARE
    found_value jsonb;
BEGIN
    EXECUTE spoor._fill($sql$
        SELECT to_jsonb(place) FROM (
            SELECT {place} AS place FROM {source} WHERE {place} IS NOT NULL AND {among}
            ORDER BY 1 {direction} OFFSET {skipped} LIMIT 1) AS found
    $sql$, 'place', place, 'source', source::text, 'among', among, 'direction', direction, 'skipped', skipped::text)
    INTO found_value;
    RETURN found_value;
END
$$;

-- The source, and what its rows also belong to: the relations under a view, and those above a partition.
CREATE OR REPLACE FUNCTION spoor._origins(source regclass)
RETURNS SETOF regclass
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE origins (relation) AS (
        SELECT source::oid
        UNION
        SELECT origin FROM origins, LATERAL (
            SELECT d.refobjid FROM pg_rewrite r
            JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
            WHERE r.ev_class = relation AND r.ev_type = '1' AND d.refclassid = 'pg_class'::regclass
            UNION ALL SELECT inhparent FROM pg_inherits WHERE inhrelid = relation
        ) AS next (origin)
    )
    SELECT relation::regclass FROM origins
$$;

-- Two records as one, with the newer value wherever both have one.
CREATE OR REPLACE FUNCTION spoor._merged_learnt(one jsonb, other jsonb)
RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_object_agg(source, (
        SELECT coalesce(jsonb_object_agg(key, value ORDER BY
            CASE jsonb_typeof(value) WHEN 'number' THEN value END, value #>> '{}' COLLATE "C"), '{}')
        FROM (SELECT * FROM jsonb_each(one -> source) UNION ALL SELECT * FROM jsonb_each(other -> source)) AS each))
    FROM jsonb_object_keys(coalesce(one, '{}') || coalesce(other, '{}')) AS source
$$;

-- The columns by which a job may later ask for a source's new rows.
CREATE OR REPLACE FUNCTION spoor._ordering_columns(source regclass, settings jsonb)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(attname::text ORDER BY attnum) FROM pg_attribute
    WHERE attrelid = source AND attnum > 0 AND NOT attisdropped AND has_column_privilege(source, attnum, 'SELECT')
      AND attname IN (coalesce(settings ->> 'id', 'id'), coalesce(settings ->> 'ts', 'ts'))
      AND spoor._orders_rows(spoor._column_type(source, attname))
$$;

-- The condition on rows that `sessions` has got as far as, or NULL without sessions. `id` and `ts` name
-- the source's columns; an output without ids has times.
CREATE OR REPLACE FUNCTION spoor._reached_by_sessions(sessions regclass, id text, ts text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN NOT 'id' = ANY(spoor._column_names(sessions)) THEN format('%I <= (SELECT max(ts) FROM %s)', ts, sessions)
        WHEN spoor._orders_rows(spoor._column_type(sessions, 'id'))
            THEN format('%I <= (SELECT max(id) FROM %s)', id, sessions)
        ELSE format('%I::text IN (SELECT id::text FROM %s)', id, sessions) END
    WHERE sessions IS NOT NULL
$$;

-- A trainer whose models can be updated calls this once it has read its source. `usable` is the condition
-- on the rows that it learns from, and `rows_read` is how many it found, if it knows: any beyond that
-- number arrived while it worked. `earlier` is the version that an update adds to. A trainer that has
-- found the `newest` value of each ordering column in its own scan passes them, which saves a scan here.
CREATE OR REPLACE FUNCTION spoor._note_learnt_rows(
    version_id bigint, source regclass, usable text, rows_read bigint, earlier bigint DEFAULT NULL,
    sessions regclass DEFAULT NULL, newest jsonb DEFAULT NULL
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
SET extra_float_digits = 1
AS $$
DECLARE
    settings jsonb := (SELECT v.settings FROM spoor._model_versions v WHERE v.id = version_id);
    columns text[] := spoor._ordering_columns(source, settings);
    totals record;
    inherited jsonb;
BEGIN
    usable := concat_ws(' AND ', usable, spoor._reached_by_sessions(sessions, settings ->> 'id', settings ->> 'ts'));
    IF columns IS NOT NULL AND newest IS NULL THEN
        EXECUTE format('SELECT count(*) AS "usable rows", %s FROM %s WHERE %s',
                       (SELECT string_agg(format('max(%1$I) AS %1$I', name), ', ') FROM unnest(columns) AS name),
                       source, usable) INTO totals;
        newest := to_jsonb(totals) - 'usable rows';
        IF totals."usable rows" > rows_read THEN
            SELECT jsonb_object_agg(name, spoor._value_at(
                source, usable, quote_ident(name), 'DESC', totals."usable rows" - rows_read))
            INTO newest FROM unnest(columns) AS name;
        END IF;
    END IF;
    -- What the earlier version knew by another column is no longer the newest.
    SELECT v.learnt || coalesce((
        SELECT jsonb_object_agg(origin, (SELECT coalesce(jsonb_object_agg(key, value), '{}')
                                         FROM jsonb_each(v.learnt -> origin::text) WHERE key = ANY(columns)))
        FROM spoor._origins(_note_learnt_rows.source) AS origin), '{}')
    INTO inherited FROM spoor._model_versions v WHERE v.id = earlier;
    UPDATE spoor._model_versions
    SET learnt = spoor._merged_learnt(inherited, (
        SELECT jsonb_object_agg(origin, jsonb_strip_nulls(coalesce(newest, '{}')))
        FROM spoor._origins(_note_learnt_rows.source) AS origin))
    WHERE id = version_id;
END
$$;
