-- Sessions and n-grams of a table distributed by actor. Each actor's events lie in one shard, so the
-- single-server engines run there unchanged. The model travels with the query.

CREATE OR REPLACE FUNCTION spoor._is_sharded_by_actor(events spoor._event_source)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (spoor._distribution(events.source)).key = events.actor IS TRUE AND events.sessions IS NULL $$;

CREATE OR REPLACE FUNCTION spoor._packed_version(version_id bigint, settings jsonb, parameters jsonb)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_build_object(
        'settings', settings, 'parameters', parameters,
        'vocabulary', ARRAY(SELECT jsonb_build_array(token, event)
                            FROM spoor._whole_vocabulary(_packed_version.version_id)),
        'ngrams', ARRAY(SELECT jsonb_build_array(gram::text, count, context, token)
                        FROM spoor._ngrams_of(_packed_version.version_id)),
        'totals', ARRAY(SELECT t FROM spoor._ngram_totals t WHERE t.version_id = _packed_version.version_id))
$$;

-- A draft version, for the caller to discard.
CREATE OR REPLACE FUNCTION spoor._unpacked_version(shard regclass, packed jsonb)
RETURNS spoor._model_versions
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft bigint := spoor._draft_version('sessions', shard, packed -> 'settings', packed -> 'parameters');
BEGIN
    INSERT INTO spoor._vocabulary (version_id, token, event)
    SELECT draft, (cells -> 0)::integer, cells ->> 1 FROM jsonb_array_elements(packed -> 'vocabulary') AS cells;
    INSERT INTO spoor._ngrams (version_id, gram, count, context, token)
    SELECT draft, (cells ->> 0)::integer[], (cells -> 1)::bigint, (cells -> 2)::bigint, (cells -> 3)::integer
    FROM jsonb_array_elements(packed -> 'ngrams') AS cells;
    INSERT INTO spoor._ngram_totals (version_id, size, times, grams, total)
    SELECT draft, size, times, grams, total
    FROM jsonb_populate_recordset(NULL::spoor._ngram_totals, packed -> 'totals');
    RETURN (SELECT v FROM spoor._model_versions v WHERE v.id = draft);
END
$$;

-- A worker without PL/Python gets the same result in SQL.
CREATE OR REPLACE FUNCTION spoor._shard_engine(job jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._engine('auto', job ->> 'engine' = 'python') $$;

CREATE OR REPLACE FUNCTION spoor._apply_on_shard(shard regclass, target regclass, job jsonb)
RETURNS SETOF jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._unpacked_version(shard, job);
    placed text := spoor._draft_table();
BEGIN
    PERFORM spoor._apply_to_stream(
        version, spoor._events_in(shard, version.settings),
        jsonb_populate_record(NULL::spoor._known_cuts, version.settings),
        placed, spoor._shard_engine(job), job ->> 'writer', job ->> 'results');
    EXECUTE format(
        'INSERT INTO %s SELECT * FROM %s RIGHT JOIN (SELECT %I AS id%s FROM %s) AS events USING (id)',
        target, placed, version.settings ->> 'id', job ->> 'key', shard);
    PERFORM spoor._drop_tables(placed::regclass), spoor._discard_version(version.id);
END
$$;

-- What _apply_to_stream does, on every shard.
CREATE OR REPLACE FUNCTION spoor._apply_on_shards(
    version spoor._model_versions, events spoor._event_source, cuts spoor._known_cuts, target text, engine text,
    writer text, results text
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source regclass := events.source;
    id text := events.id;
    key text := ', ' || spoor._key_column(source, id) || ' AS spoor_key';
BEGIN
    PERFORM spoor._create_beside(source, target, format('SELECT %I AS id, %s%s FROM %s', id, results, key, source));
    PERFORM spoor._on_shards(
        source, '_apply_on_shard',
        spoor._packed_version(version.id, spoor._stored_columns(events) || to_jsonb(cuts), version.parameters)
            || jsonb_build_object('engine', engine, 'key', key, 'writer', writer, 'results', results),
        target::regclass);
END
$$;
