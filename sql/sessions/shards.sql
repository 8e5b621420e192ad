-- Sessions and n-grams of a table distributed by actor. Each actor's events lie in one shard, so the
-- single-server engines run there unchanged. The model travels with the query.

CREATE OR REPLACE FUNCTION spoor._is_sharded_by_actor(source regclass, settings jsonb)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (spoor._distribution(source)).key = settings ->> 'actor' IS TRUE $$;

CREATE OR REPLACE FUNCTION spoor._packed_version(version_id bigint, settings jsonb, parameters jsonb)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
    SELECT jsonb_build_object(
        'settings', settings, 'parameters', parameters,
        'vocabulary', ARRAY(SELECT jsonb_build_array(token, event) FROM spoor._vocabulary v
                            WHERE v.version_id = _packed_version.version_id),
        'ngrams', ARRAY(SELECT jsonb_build_array(gram::text, count, probability, backoff) FROM spoor._ngrams g
                        WHERE g.version_id = _packed_version.version_id))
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
    INSERT INTO spoor._ngrams (version_id, gram, count, probability, backoff)
    SELECT draft, (cells ->> 0)::integer[], (cells -> 1)::bigint, (cells -> 2)::float8, (cells -> 3)::float8
    FROM jsonb_array_elements(packed -> 'ngrams') AS cells;
    RETURN (SELECT v FROM spoor._model_versions v WHERE v.id = draft);
END
$$;

-- A worker without PL/Python gets the same result in SQL.
CREATE OR REPLACE FUNCTION spoor._shard_engine(job jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._engine('auto', job ->> 'engine' = 'python') $$;

CREATE OR REPLACE FUNCTION spoor._count_runs_on_shard(shard regclass, target regclass, job jsonb)
RETURNS SETOF jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._unpacked_version(shard, job);
    runs regclass := spoor._count_runs(
        version.id, shard, version.settings, (job -> 'size')::integer, spoor._shard_engine(job));
BEGIN
    RETURN QUERY EXECUTE format('SELECT jsonb_build_array(run::text, ends, count) FROM %s', runs);
    PERFORM spoor._drop_tables(runs), spoor._discard_version(version.id);
END
$$;

-- What _count_runs gives, with a row for each run and shard. A distributed source that does not keep
-- each actor in one shard, such as a view, is first regrouped by the workers.
CREATE OR REPLACE FUNCTION spoor._count_runs_on_shards(
    version_id bigint, source regclass, settings jsonb, size integer, engine text
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    work regclass;
    runs regclass;
BEGIN
    IF NOT spoor._is_sharded_by_actor(source, settings) THEN
        work := (spoor._regrouped(source, format(
            'SELECT %s AS spoor_key, %s FROM %s WHERE %I IS NOT NULL',
            spoor._key_expression(source, settings ->> 'actor'),
            spoor._place_columns(settings, '{id, actor, ts, event, duration, labels, key}'),
            source, settings ->> 'actor'
        ), 'spoor_key')).work;
    END IF;
    runs := spoor._work_table(format($sql$
        SELECT (cells ->> 0)::integer[] AS run, (cells -> 1)::boolean AS ends, (cells -> 2)::bigint AS count
        FROM spoor._on_shards(%L, '_count_runs_on_shard', %L) AS cells
    $sql$, coalesce(work, source),
    spoor._packed_version(version_id, settings, '{}') || jsonb_build_object('size', size, 'engine', engine)));
    PERFORM spoor._drop_tables(work);
    RETURN runs;
END
$$;

CREATE OR REPLACE FUNCTION spoor._apply_on_shard(shard regclass, target regclass, job jsonb)
RETURNS SETOF jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._unpacked_version(shard, job);
    placed text := spoor._draft_table();
BEGIN
    PERFORM spoor._apply_to_stream(version, shard, placed, spoor._shard_engine(job));
    EXECUTE format(
        'INSERT INTO %s SELECT * FROM %s RIGHT JOIN (SELECT %I AS id%s FROM %s) AS events USING (id)',
        target, placed, version.settings ->> 'id', job ->> 'key', shard);
    PERFORM spoor._drop_tables(placed::regclass), spoor._discard_version(version.id);
END
$$;

-- What _apply_to_stream does. `results` are the columns that follow id, as typed NULLs.
CREATE OR REPLACE FUNCTION spoor._apply_on_shards(
    version spoor._model_versions, source regclass, target text, engine text, results text
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    id text := version.settings ->> 'id';
    key text := ', ' || spoor._key_column(source, id) || ' AS spoor_key';
BEGIN
    PERFORM spoor._create_beside(source, target, format('SELECT %I AS id, %s%s FROM %s', id, results, key, source));
    PERFORM spoor._on_shards(
        source, '_apply_on_shard',
        spoor._packed_version(version.id, version.settings, version.parameters)
            || jsonb_build_object('engine', engine, 'key', key),
        target::regclass);
END
$$;

-- An id that more than one row has, in whichever shards.
CREATE OR REPLACE FUNCTION spoor._repeated_id_on_shards(source regclass, id text)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ids record := spoor._regrouped(source, format(
        'SELECT %1$s AS key, %2$I AS id FROM %3$s WHERE %2$I IS NOT NULL',
        spoor._key_expression(source, id), id, source), 'key');
    repeated text;
BEGIN
    EXECUTE format('SELECT min(id::text) FROM (SELECT id FROM %s GROUP BY key, id HAVING count(*) > 1) AS repeats',
                   ids.item) INTO repeated;
    PERFORM spoor._drop_tables(ids.work);
    RETURN repeated;
END
$$;
