-- Counting n-grams on the shards of a distributed table.

CREATE OR REPLACE FUNCTION spoor._count_runs_on_shard(shard regclass, target regclass, job jsonb)
RETURNS SETOF jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._unpacked_version(shard, job);
    runs regclass := spoor._count_runs(
        version.id, spoor._events_in(shard, version.settings),
        jsonb_populate_record(NULL::spoor._known_cuts, version.settings),
        (job -> 'size')::integer, spoor._shard_engine(job));
BEGIN
    RETURN QUERY EXECUTE format('SELECT jsonb_build_array(run::text, ends, count) FROM %s', runs);
    PERFORM spoor._drop_tables(runs), spoor._discard_version(version.id);
END
$$;

-- What _count_runs gives, with a row for each run and shard. A distributed source that does not keep
-- each actor in one shard, such as a view, is first regrouped by the workers.
CREATE OR REPLACE FUNCTION spoor._count_runs_on_shards(
    version_id bigint, events spoor._event_source, cuts spoor._known_cuts, size integer, engine text
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source regclass := events.source;
    work regclass;
    runs regclass;
BEGIN
    IF NOT spoor._is_sharded_by_actor(events) THEN
        work := (spoor._regrouped(source, format(
            'SELECT %s AS spoor_key, %s FROM %s WHERE %I IS NOT NULL',
            spoor._group_expression(source, events.actor),
            spoor._column_list(ARRAY[events.id, events.actor, events.ts, events.event, cuts.labels, cuts.key]),
            source, events.actor
        ), 'spoor_key')).work;
    END IF;
    runs := spoor._work_table(format($sql$
        SELECT (cells ->> 0)::integer[] AS run, (cells -> 1)::boolean AS ends, (cells -> 2)::bigint AS count
        FROM spoor._on_shards(%L, '_count_runs_on_shard', %L) AS cells
    $sql$, coalesce(work, source),
    spoor._packed_version(version_id, spoor._stored_columns(events) || to_jsonb(cuts) || '{"duration": null}', '{}')
        || jsonb_build_object('size', size, 'engine', engine)));
    PERFORM spoor._drop_tables(work);
    RETURN runs;
END
$$;
