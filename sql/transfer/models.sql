-- Moving a model between databases. An export lists a version and then its parts, each with its rows in
-- every table that has a version_id. All values are strings, so that no JSON library can round them.

CREATE OR REPLACE FUNCTION spoor._export_format()
RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT 1 $$;

CREATE OR REPLACE FUNCTION spoor._export_checksum(exported jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT encode(sha256(convert_to((exported -> 'versions')::text, 'UTF8')), 'hex') $$;

-- The columns of the tables that hold models' rows, but for derived ones and those that say
-- which versions a row belongs to.
CREATE OR REPLACE FUNCTION spoor._model_table_columns()
RETURNS TABLE (table_name text, column_name text, column_type text)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT relname::text, attname::text, format_type(atttypid, atttypmod)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    WHERE relnamespace = 'spoor'::regnamespace AND relkind = 'r' AND starts_with(relname, '_')
      AND 'version_id' = ANY(spoor._column_names(c.oid)) AND attname NOT IN ('version_id', 'added_in', 'replaced_in')
      AND (relname, attname) NOT IN (('_ngrams', 'context'), ('_ngrams', 'token'))
$$;

-- A version's rows, as {table: {column: [value, ...]}}.
CREATE OR REPLACE FUNCTION spoor._exported_rows(version_id bigint)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
SET bytea_output = 'hex'
SET datestyle = 'ISO'
SET intervalstyle = 'postgres'
AS $$
DECLARE
    stored record;
    columns jsonb;
    tables jsonb := '{}';
BEGIN
    FOR stored IN
        SELECT table_name, string_agg(format('%1$L, array_agg(%1$I::text)', column_name), ', ') AS lists
        FROM spoor._model_table_columns() GROUP BY table_name
    LOOP
        EXECUTE format('SELECT jsonb_build_object(%s) FROM %s HAVING count(*) > 0', stored.lists, CASE stored.table_name
            WHEN '_vocabulary' THEN 'spoor._vocabulary_of($1)'
            WHEN '_ngrams' THEN 'spoor._ngrams_of($1)'
            ELSE format('spoor.%I WHERE version_id = $1', stored.table_name) END) INTO columns USING version_id;
        IF columns IS NOT NULL THEN
            tables := tables || jsonb_build_object(stored.table_name, columns);
        END IF;
    END LOOP;
    RETURN tables;
END
$$;

CREATE OR REPLACE FUNCTION spoor.export_model(model text)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
SET jit = off
AS $$
    WITH RECURSIVE family (id, depth) AS (
        SELECT id, 0 FROM spoor._current_version(model, NULL)
        UNION ALL
        SELECT v.id, depth + 1 FROM spoor._model_versions v JOIN family ON v.part_of = family.id AND v.model IS NULL
    ), numbered AS (
        SELECT id, row_number() OVER (ORDER BY depth, id) AS place FROM family
    ), listed AS MATERIALIZED (
        SELECT jsonb_agg(jsonb_build_object(
            'kind', v.kind, 'part_of', whole.place::text, 'trained_at', v.trained_at, 'source', v.source,
            'settings', v.settings::text, 'parameters', v.parameters::text, 'summary', v.summary::text,
            'learnt', v.learnt::text, 'tables', spoor._exported_rows(v.id)) ORDER BY own.place) AS versions
        FROM numbered own JOIN spoor._model_versions v USING (id) LEFT JOIN numbered whole ON whole.id = v.part_of
    )
    SELECT jsonb_build_object(
        'format', spoor._export_format(), 'release', spoor._installation() -> 'version',
        'migrations', spoor._installation() -> 'migrations', 'versions', versions,
        'checksum', spoor._export_checksum(jsonb_build_object('versions', versions)))
    FROM listed
$$;
COMMENT ON FUNCTION spoor.export_model IS
'The current version of a model of any kind, as JSON for import_model. It holds values from the table that the
model was trained on, such as its events and labels, but not its owner, readers or older versions.';

CREATE OR REPLACE FUNCTION spoor._check_export(exported jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    here jsonb := spoor._installation();
    -- The 0.3.0 of 0.3.0rc1.
    numbers CONSTANT text := '^[0-9.]*[0-9]';
BEGIN
    PERFORM spoor._require(jsonb_typeof(exported) = 'object', 'it is no JSON object');
    PERFORM spoor._require(exported ->> 'format' ~ '^[1-9][0-9]{0,8}$', 'it does not say which format it has');
    IF (exported ->> 'format')::integer > spoor._export_format()
       OR string_to_array(substring(exported ->> 'release' FROM numbers), '.')::integer[]
          > string_to_array(substring(here ->> 'version' FROM numbers), '.')::integer[]
       OR jsonb_typeof(exported -> 'migrations') = 'array' AND NOT here -> 'migrations' @> (exported -> 'migrations')
    THEN
        RAISE feature_not_supported USING
            MESSAGE = format('the export has a newer format than this pg_spoor, %s, can read', here ->> 'version'),
            HINT = format('It was made by release %s. Upgrade this database with "spoor install".',
                          exported ->> 'release');
    END IF;
    PERFORM spoor._require(jsonb_typeof(exported -> 'versions' -> 0) = 'object', 'it holds no model');
    PERFORM spoor._require(exported ->> 'checksum' = spoor._export_checksum(exported),
                           'its contents do not match its checksum');
END
$$;

-- Names and types come from the catalog, and the version from the caller, so an export chooses only values.
CREATE OR REPLACE FUNCTION spoor._import_rows(version_id bigint, target text, columns jsonb)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    known record;
BEGIN
    SELECT count(*) AS columns, count(DISTINCT jsonb_array_length(columns -> column_name)) AS lengths,
           string_agg(quote_ident(column_name), ', ') AS names,
           string_agg(format('%1$I::%2$s AS %1$I', column_name, column_type), ', ') AS casts,
           string_agg(format('jsonb_array_elements_text($2 -> %L)', column_name), ', ') AS lists
    INTO known FROM spoor._model_table_columns() WHERE table_name = target AND columns ? column_name;
    PERFORM spoor._require(known.columns > 0 AND known.columns = (SELECT count(*) FROM jsonb_object_keys(columns)),
                           format('models have no table %I with these columns', target)),
            spoor._require(known.lengths = 1, format('the columns of %I differ in length', target));
    EXECUTE spoor._fill($sql$
        INSERT INTO spoor.{target} (version_id, {names}{key_names})
        SELECT $1, *{key} FROM (SELECT {casts} FROM ROWS FROM ({lists}) AS given ({names})) AS typed
    $sql$, 'target', quote_ident(target), 'names', known.names, 'casts', known.casts, 'lists', known.lists,
    'key_names', CASE target WHEN '_ngrams' THEN ', context, token' ELSE '' END,
    'key', CASE target WHEN '_ngrams' THEN ', ' || spoor._ngram_key() ELSE '' END) USING version_id, columns;
END
$$;

-- The checks that a kind's SQL makes whenever it reads a version. A kernel makes its own when it runs.
CREATE OR REPLACE FUNCTION spoor._check_stored_version(version spoor._model_versions)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require('object' = ALL(ARRAY[
        jsonb_typeof(version.settings), jsonb_typeof(version.parameters), jsonb_typeof(version.summary),
        jsonb_typeof(coalesce(version.learnt, '{}'))]), 'its settings, parameters and summary must be JSON objects');
    IF version.kind IN ('sessions', 'ngrams') THEN
        PERFORM spoor._whole_stream_model(version);
    ELSIF version.kind = 'bkm' THEN
        PERFORM spoor._bkm_parsed(version.parameters), spoor._bkm_stored_settings(version);
    ELSIF version.kind = 'embeddings' THEN
        PERFORM spoor._dimensions(version);
    ELSIF version.kind = 'bots' AND NOT spoor._is_visit_model(version) THEN
        PERFORM spoor._bot_parameters(version.id);
    END IF;
END
$$;

-- Makes a draft of an export, with its parts.
CREATE OR REPLACE FUNCTION spoor._imported_draft(exported jsonb)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    given record;
    drafts bigint[] := '{}';
    draft spoor._model_versions;
BEGIN
    PERFORM spoor._check_export(exported);
    FOR given IN
        SELECT * FROM jsonb_to_recordset(exported -> 'versions') AS listed (
            kind text, part_of integer, trained_at timestamptz, source text,
            settings text, parameters text, summary text, learnt text, tables jsonb)
    LOOP
        PERFORM spoor._require(drafts <> '{}' OR given.kind IN (SELECT name FROM spoor._model_kinds()),
                               format('there is no kind of model %L', given.kind)),
                spoor._require(drafts = '{}' OR drafts[given.part_of] IS NOT NULL, 'a part belongs to nothing in it');
        INSERT INTO spoor._model_versions (kind, part_of, trained_at, source, settings, parameters, summary, learnt)
        VALUES (given.kind, drafts[given.part_of], given.trained_at, given.source,
                given.settings::jsonb, given.parameters::jsonb, given.summary::jsonb, given.learnt::jsonb)
        RETURNING * INTO draft;
        drafts := drafts || draft.id;
        -- Release 0.2.0 exported each n-gram's probability and back-off weight too.
        PERFORM spoor._import_rows(draft.id, key, value)
        FROM jsonb_each(given.tables #- '{_ngrams, probability}' #- '{_ngrams, backoff}');
    END LOOP;
    PERFORM spoor._check_stored_version(v), spoor._complete_ngrams(v) FROM spoor._model_versions v
    WHERE v.id = ANY(drafts);
    RETURN (SELECT v FROM spoor._model_versions v WHERE v.id = drafts[1]);
EXCEPTION WHEN data_exception OR data_corrupted OR integrity_constraint_violation THEN
    RAISE invalid_parameter_value USING
        MESSAGE = 'the export is damaged: ' || regexp_replace(SQLERRM, '^the stored model is damaged: ', ''),
        HINT = 'Pass what spoor.export_model gave, whole and unchanged.';
END
$$;

CREATE OR REPLACE FUNCTION spoor.import_model(model text, exported jsonb)
RETURNS integer
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_model_name(model, NULL);
    SELECT spoor._publish_version(draft.id, import_model.model, draft.summary)
    FROM spoor._imported_draft(exported) AS draft;
$$;
COMMENT ON FUNCTION spoor.import_model IS
'Stores what export_model gave as a new version of a model, as training would, and returns the version''s number.
It refuses an export that is damaged or was made by a newer release. It needs no PL/Python.';
