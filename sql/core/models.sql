-- The registry of every kind of model. Training calls _check_model_name, _draft_version and
-- _publish_version; a kind keeps its parameters in the version's row or, where they are many,
-- in a table of its own with a version_id column that cascades on delete.

CREATE OR REPLACE FUNCTION spoor._acts_as(roles name[])
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = ANY(roles) AND pg_has_role(oid, 'USAGE'))
$$;

CREATE OR REPLACE FUNCTION spoor._check_model_name(model text, kind text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_kind text := (SELECT m.kind FROM spoor._models m WHERE m.name = model);
BEGIN
    PERFORM spoor._require(length(model) BETWEEN 1 AND 200,
                           'a model needs a name of 1 to 200 characters');
    IF found_kind <> kind THEN
        RAISE wrong_object_type USING
            MESSAGE = format('model %L is a %s model, not a %s model', model, found_kind, kind),
            HINT = 'Use another name, or drop it with spoor.drop_model.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._draft_version(
    kind text, source regclass, settings jsonb,
    parameters jsonb DEFAULT '{}', part_of bigint DEFAULT NULL
)
RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO spoor._model_versions (kind, source, settings, parameters, part_of, learnt)
    VALUES (kind, source::text, settings, parameters, part_of, jsonb_build_object(source, '{}'::jsonb))
    RETURNING id
$$;

CREATE OR REPLACE FUNCTION spoor._discard_version(version_id bigint)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ DELETE FROM spoor._model_versions WHERE id = version_id $$;

-- Locks a model that the caller may change, and returns its owner. Readers do not wait for this lock.
CREATE OR REPLACE FUNCTION spoor._lock_model(model text, known_to_exist boolean DEFAULT FALSE)
RETURNS name
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_owner name;
BEGIN
    SELECT owner INTO found_owner FROM spoor._models WHERE name = model FOR NO KEY UPDATE;
    IF FOUND THEN
        RETURN found_owner;
    ELSIF NOT (known_to_exist OR EXISTS (SELECT FROM spoor._models WHERE name = model)) THEN
        PERFORM spoor._unknown_model(model);
    END IF;
    RAISE insufficient_privilege USING
        MESSAGE = format('model %L belongs to another role', model),
        HINT = 'Only its owner can change it.';
END
$$;

-- Makes a draft the model's current version, and returns its number.
CREATE OR REPLACE FUNCTION spoor._publish_version(version_id bigint, model text, summary jsonb)
RETURNS integer
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    kind text := (SELECT v.kind FROM spoor._model_versions v WHERE v.id = version_id);
    model_owner name;
    next_version integer;
BEGIN
    INSERT INTO spoor._models (name, kind, current_version) VALUES (model, kind, 1)
    ON CONFLICT DO NOTHING;
    -- The lock makes concurrent trainers number their versions in turn.
    model_owner := spoor._lock_model(model, known_to_exist => TRUE);
    PERFORM spoor._check_model_name(model, kind);

    SELECT coalesce(max(v.version), 0) + 1 INTO next_version
    FROM spoor._model_versions v WHERE v.model = model;
    UPDATE spoor._model_versions v
    SET model = model, version = next_version, summary = summary, owner = model_owner, promoted_at = clock_timestamp()
    WHERE v.id = version_id;
    WITH RECURSIVE parts (id) AS (
        SELECT version_id UNION SELECT v.id FROM spoor._model_versions v JOIN parts ON v.part_of = parts.id
    )
    UPDATE spoor._model_versions v SET inside = model WHERE v.part_of IN (TABLE parts);
    UPDATE spoor._models m SET current_version = next_version WHERE m.name = model;
    PERFORM spoor._prune_versions(model);
    RETURN next_version;
END
$$;

CREATE OR REPLACE FUNCTION spoor._unknown_model(model text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('there is no model %L', model),
        HINT = CASE WHEN spoor._is_on_worker()
            THEN 'Citus workers keep no models. Read the table in a MATERIALIZED CTE, and call this on its rows.'
            ELSE 'spoor.models lists the models that you can use.' END;
END
$$;

CREATE OR REPLACE FUNCTION spoor._damaged_model(fault text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE data_corrupted USING MESSAGE = 'the stored model is damaged: ' || fault, HINT = 'Train it again.';
END
$$;

CREATE OR REPLACE FUNCTION spoor._current_version(model text, kind text)
RETURNS spoor._model_versions
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    found_version spoor._model_versions;
BEGIN
    SELECT v.* INTO found_version
    FROM spoor._models m
    JOIN spoor._model_versions v ON v.model = m.name AND v.version = m.current_version
    WHERE m.name = model;

    IF NOT FOUND THEN
        PERFORM spoor._unknown_model(model);
    ELSIF found_version.kind <> kind THEN
        PERFORM spoor._check_model_name(model, kind);
    END IF;
    RETURN found_version;
END
$$;

CREATE OR REPLACE FUNCTION spoor.drop_model(model text)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._lock_model(model);
    DELETE FROM spoor._models WHERE name = model;
$$;
COMMENT ON FUNCTION spoor.drop_model(text) IS 'Drops a model with all its versions.';

CREATE OR REPLACE VIEW spoor.models WITH (security_barrier) AS
SELECT m.name, m.kind, v.version, m.owner, v.trained_at, v.source, v.settings, v.summary, m.readers
FROM spoor._models AS m
INNER JOIN spoor._model_versions AS v ON m.name = v.model AND m.current_version = v.version
-- A view reads as its owner, who passes row-level security, so it filters for itself.
WHERE spoor._acts_as(m.owner || m.readers) OR NOT pg_catalog.row_security_active('spoor._models');
COMMENT ON VIEW spoor.models IS 'The current version of each model that you can use.';
