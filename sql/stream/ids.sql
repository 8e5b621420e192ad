-- Event ids: unique, and stood in for by integers where they are of another type.

CREATE OR REPLACE FUNCTION spoor._check_unique_ids(source regclass, id text, engine text, part_of regclass DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_integer boolean := spoor._is_integer(spoor._column_type(source, id));
    repeated text;
BEGIN
    IF EXISTS (
        SELECT FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        JOIN pg_class c ON c.oid = i.indrelid AND (c.relkind = 'p' OR NOT c.relhassubclass)
        WHERE i.indrelid = source AND a.attname = id
          AND i.indisunique AND i.indisvalid AND i.indnkeyatts = 1 AND i.indpred IS NULL
    ) THEN
        RETURN;
    ELSIF spoor._is_distributed(source) THEN
        repeated := spoor._repeated_id_on_shards(source, id);
    ELSIF engine = 'python' AND is_integer THEN
        repeated := spoor._py_repeated_id(source::text, quote_ident(id));
    ELSE
        EXECUTE format(
            'SELECT min(id::text) FROM (SELECT %1$I AS id FROM %2$s GROUP BY 1 HAVING count(*) > 1) AS repeats',
            id, source) INTO repeated;
    END IF;
    IF repeated IS NOT NULL THEN
        RAISE unique_violation USING
            MESSAGE = format('%s has more than one row with %I = %s', coalesce(part_of, source), id, repeated),
            HINT = 'Name a column that is unique with id => ..., or number the rows in a view.';
    END IF;
END
$$;

-- The engines know only integer ids. For any other kind, this copies the columns in use to a
-- work table, with the ids' ranks in spoor_rank, and returns that with settings that fit it.
-- It also copies a distributed source, which Citus might join to a draft model out of sight of it.
CREATE OR REPLACE FUNCTION spoor._with_integer_ids(
    INOUT source regclass, INOUT settings jsonb, OUT work_table regclass
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._stream_columns(source, settings);
    IF spoor._is_integer(spoor._column_type(source, settings ->> 'id')) AND NOT spoor._is_distributed(source) THEN
        RETURN;
    END IF;
    work_table := spoor._work_table(format(
        'SELECT CASE WHEN %1$I IS NOT NULL THEN row_number() OVER (ORDER BY %1$I) END AS spoor_rank,'
        ' %2$s FROM %3$s',
        settings ->> 'id',
        (SELECT string_agg(DISTINCT quote_ident(settings ->> part), ', ')
         FROM unnest('{id, actor, ts, event, duration, labels, key}'::text[]) AS part),
        source));
    source := work_table;
    settings := settings || '{"id": "spoor_rank"}';
END
$$;
