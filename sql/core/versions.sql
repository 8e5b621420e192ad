-- A model's old versions: listing, restoring and pruning them.

-- The version under whose id a version's shared rows are stored.
CREATE OR REPLACE FUNCTION spoor._base_version(version_id bigint)
RETURNS bigint
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT coalesce(base, id) FROM spoor._model_versions WHERE id = version_id);
END
$$;

-- Whether a row of its base belongs to a version. Not pinned, so that it is inlined.
CREATE OR REPLACE FUNCTION spoor._has_row(version_id bigint, added_in bigint, replaced_in bigint DEFAULT NULL)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT added_in <= version_id AND (replaced_in > version_id) IS NOT FALSE $$;

-- Drops all but the versions that were current most recently. A call in progress may still be
-- reading an old one, so a version stays until every open snapshot can see a successor to it.
-- A base loses only its number while another version shares its rows.
CREATE OR REPLACE FUNCTION spoor._prune_versions(model text)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_stat_clear_snapshot();
    WITH oldest_snapshot (age) AS (
        SELECT greatest(max(age(backend_xmin)), 0) FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
    ), ranked AS (
        SELECT v.id, row_number() OVER newest_first > m.kept_versions AND v.version <> m.current_version AS is_spare,
               max(age(v.xmin)) OVER (newest_first ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS successor_age
        FROM spoor._models m JOIN spoor._model_versions v ON v.model = m.name
        WHERE m.name = _prune_versions.model AND v.version IS NOT NULL
        WINDOW newest_first AS (ORDER BY v.promoted_at DESC, v.version DESC)
    )
    UPDATE spoor._model_versions SET version = NULL
    WHERE id IN (SELECT id FROM ranked, oldest_snapshot WHERE is_spare AND successor_age > age);

    DELETE FROM spoor._model_versions v
    WHERE v.model = _prune_versions.model AND v.version IS NULL
      AND NOT EXISTS (SELECT FROM spoor._model_versions WHERE base = v.id AND version IS NOT NULL);
$$;

CREATE OR REPLACE FUNCTION spoor.restore_model(model text, version integer)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
BEGIN
    PERFORM spoor._lock_model(model);
    UPDATE spoor._model_versions v SET promoted_at = clock_timestamp() WHERE v.model = model AND v.version = version;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('model %L has no version %s', model, coalesce(version::text, 'NULL')),
            HINT = 'spoor.model_versions lists the versions that are kept.';
    END IF;
    UPDATE spoor._models m SET current_version = version WHERE m.name = model;
END
$$;
COMMENT ON FUNCTION spoor.restore_model IS 'Makes an earlier version of a model the current one.';

CREATE OR REPLACE FUNCTION spoor.keep_versions(model text, versions integer)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._lock_model(model), spoor._in_range('versions', versions, 2, 1e6);
    UPDATE spoor._models SET kept_versions = versions WHERE name = model;
    SELECT spoor._prune_versions(model);
$$;
COMMENT ON FUNCTION spoor.keep_versions IS
'Sets how many versions of a model are kept, the current one included. The default is 5.';

CREATE OR REPLACE VIEW spoor.model_versions WITH (security_barrier) AS
SELECT m.name, m.kind, v.version, v.trained_at, v.source, v.settings, v.summary, v.version = m.version AS is_current
FROM spoor.models AS m
INNER JOIN spoor._model_versions AS v ON m.name = v.model
WHERE v.version IS NOT NULL;
COMMENT ON VIEW spoor.model_versions IS 'Every kept version of each model that you can use.';
GRANT SELECT ON spoor.model_versions TO public;
