-- Output tables. A function calls _output_table, fills a table named by _draft_table, and ends
-- with _publish_table; _write_output does the last two for a single query.
--
-- Two guards keep a call from replacing a table that it reads. Before any work, _output_table follows the catalog
-- from each source. The catalog does not show what a function in a view reads, so _publish_table also refuses an
-- output that was scanned in between.

-- Checks `output` and returns it quoted, with its schema. The caller passes current_schema()
-- from a function whose search_path is not pinned, and every table that the call reads.
CREATE OR REPLACE FUNCTION spoor._output_table(
    output text, default_schema name, replace boolean, source regclass,
    also_read regclass DEFAULT NULL, read_too regclass DEFAULT NULL
)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts text[] := parse_ident(output);
    target text;
    existing regclass;
    overwritten regclass;
BEGIN
    PERFORM spoor._require(cardinality(parts) <= 2,
                           format('output must be a table name, not %L', output));
    PERFORM spoor._require(octet_length(parts[cardinality(parts)]) < 64,
                           format('output name %L is longer than 63 bytes', output));
    IF cardinality(parts) = 1 THEN
        parts := default_schema::text || parts;
    END IF;
    IF parts[1] IS NULL OR (parts[1] <> 'pg_temp' AND to_regnamespace(quote_ident(parts[1])) IS NULL)
    THEN
        RAISE invalid_schema_name USING
            MESSAGE = format('there is no schema to create %s in', output),
            HINT = 'Name a schema that exists, or put one on the search_path.';
    END IF;

    target := format('%I.%I', parts[1], parts[2]);
    existing := to_regclass(target);
    IF existing IS NULL THEN
        RETURN target;
    END IF;
    PERFORM set_config('spoor.scans_of_' || existing::oid, spoor._scans_so_far(existing), TRUE);
    SELECT given INTO overwritten
    FROM unnest(ARRAY[source, also_read, read_too]) AS given, spoor._linked_relations(given, 'view', 'child') AS read
    WHERE read = existing;

    IF overwritten IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('output %s would overwrite the source %s', target, overwritten);
    ELSIF replace IS NOT TRUE THEN
        RAISE duplicate_table USING
            MESSAGE = format('%s already exists', target),
            HINT = 'Pass replace => true to overwrite it.';
    ELSIF (SELECT relkind <> 'r' OR relispartition FROM pg_class WHERE oid = existing) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a plain table, so it cannot be replaced', target);
    ELSIF EXISTS (SELECT FROM pg_constraint WHERE confrelid = existing)
          OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = existing) THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('%s cannot be replaced, since other tables refer to it or inherit from it', target),
            HINT = 'Emptying it could delete their rows. Use another output.';
    ELSIF row_security_active(existing) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s cannot be replaced, since row-level security may hide some of its rows', target);
    END IF;
    RETURN target;
END
$$;

-- How often a table and its indexes have been scanned, as text for a setting. Only this transaction raises the count.
CREATE OR REPLACE FUNCTION spoor._scans_so_far(target regclass)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT sum(pg_stat_get_xact_numscans(scanned))::text
    FROM (SELECT target::oid UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = target) AS parts (scanned)
$$;

-- A publication for all tables takes in ours too, and PostgreSQL then lets no row change without a replica identity.
CREATE OR REPLACE FUNCTION spoor._ensure_replica_identity(target regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF EXISTS (
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_publication_tables ON (schemaname, tablename) = (nspname, relname)
        WHERE c.oid = target AND relreplident = 'd' AND pg_get_replica_identity_index(target) IS NULL
    ) THEN
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', target);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._column_signature(source regclass)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(format('%I %s', attname, atttypid::regtype), ', ' ORDER BY attnum)
    FROM pg_attribute
    WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
$$;

-- An old output of the same shape is refilled rather than dropped: that keeps its grants,
-- indexes and views, and its readers see the old rows until the commit without waiting.
-- TRUNCATE would be faster, but would show an empty table to an earlier snapshot, such as pg_dump's.
CREATE OR REPLACE FUNCTION spoor._publish_table(draft regclass, target text, replace boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    existing regclass;
BEGIN
    -- Two refills at once would each miss the other's rows, and leave both sets.
    PERFORM pg_advisory_xact_lock(hashtext('spoor output'), hashtext(target));
    IF replace THEN
        -- Unlike to_regclass alone, LOCK sees a table that was created during that wait.
        BEGIN
            EXECUTE format('LOCK %s IN ACCESS SHARE MODE', target);
            existing := target::regclass;
        EXCEPTION WHEN undefined_table THEN
            NULL;
        END;
    END IF;

    IF nullif(current_setting('spoor.scans_of_' || existing::oid, TRUE), '') <> spoor._scans_so_far(existing) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('output %s would overwrite a table that this call reads', target);
    END IF;
    PERFORM set_config('spoor.scans_of_' || existing::oid, '', TRUE) WHERE existing IS NOT NULL;

    IF spoor._column_signature(existing) = spoor._column_signature(draft)
       AND spoor._distribution(existing) IS NOT DISTINCT FROM spoor._distribution(draft) THEN
        PERFORM spoor._ensure_replica_identity(existing);
        EXECUTE format('DELETE FROM %s', existing);
        EXECUTE format('INSERT INTO %s TABLE %s', existing, draft);
        PERFORM spoor._drop_tables(draft);
    ELSE
        PERFORM spoor._drop_tables(existing);
        EXECUTE format('ALTER TABLE %s RENAME TO %I', draft, (parse_ident(target))[2]);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._write_output(target text, query text, replace boolean)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft text := spoor._draft_table(target);
BEGIN
    EXECUTE format('CREATE TABLE %s AS %s', draft, query);
    PERFORM spoor._publish_table(draft::regclass, target, replace);
END
$$;
