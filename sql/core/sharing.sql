-- Letting roles use the product, and each other's models.

CREATE OR REPLACE FUNCTION spoor._check_role(role name)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role) THEN
        RAISE undefined_object USING MESSAGE = format('there is no role %L', role);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._can_grant(schema name)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT has_schema_privilege(to_regnamespace(schema), 'USAGE WITH GRANT OPTION') IS TRUE $$;

-- GRANT and REVOKE only warn a role that may not use them.
CREATE OR REPLACE FUNCTION spoor._check_grantor(role name)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT spoor._can_grant('spoor') THEN
        RAISE insufficient_privilege USING MESSAGE = 'only the role that installed pg_spoor can say who uses it';
    END IF;
    PERFORM spoor._check_role(role);
END
$$;

CREATE OR REPLACE FUNCTION spoor.grant_usage(role name)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_grantor(role);
    PERFORM spoor._on_every_node(format('GRANT USAGE ON SCHEMA spoor TO %I', role));
    IF spoor._can_grant('cron') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA cron TO %I', role);
    END IF;
END
$$;
COMMENT ON FUNCTION spoor.grant_usage IS
'Lets a role use pg_spoor, and pg_cron where that is installed. The role gains no right to any
table, nor to another role''s models or jobs.';

CREATE OR REPLACE FUNCTION spoor.revoke_usage(role name)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_grantor(role);
    PERFORM spoor._on_every_node(format('REVOKE USAGE ON SCHEMA spoor FROM %I', role));
END
$$;
COMMENT ON FUNCTION spoor.revoke_usage IS
'Stops a role from using pg_spoor. Its models, its jobs and its use of pg_cron are kept.';

CREATE OR REPLACE FUNCTION spoor.share_model(model text, role name)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._lock_model(model), spoor._check_role(role);
    UPDATE spoor._models SET readers = array_remove(readers, role) || role WHERE name = model;
$$;
COMMENT ON FUNCTION spoor.share_model IS
'Lets a role and its members read and apply a model, but not change it. A model holds values from
the table that it was trained on, such as its events and labels.';

CREATE OR REPLACE FUNCTION spoor.unshare_model(model text, role name)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._lock_model(model);
    SELECT spoor._require(role = ANY(readers), format('model %L is not shared with %L', model, role))
    FROM spoor._models WHERE name = model;
    UPDATE spoor._models SET readers = array_remove(readers, role) WHERE name = model;
$$;
COMMENT ON FUNCTION spoor.unshare_model IS 'Undoes share_model.';

CREATE OR REPLACE FUNCTION spoor.set_model_owner(model text, role name)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._lock_model(model), spoor._check_role(role);
    UPDATE spoor._models SET owner = role WHERE name = model;
$$;
COMMENT ON FUNCTION spoor.set_model_owner IS
'Hands a model, with all its versions, to a role of which you are a member.';
