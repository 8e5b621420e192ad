-- How a source's columns make a stream of events.

-- Seconds in one unit of a numeric duration column whose unit is given or is in its name.
CREATE OR REPLACE FUNCTION spoor._duration_unit(settings jsonb)
RETURNS double precision
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE spoor._choice('duration_unit', coalesce(
            settings ->> 'duration_unit',
            substring(lower(settings ->> 'duration') FROM '(?:^|_)(s|ms|us)$'),
            'auto'), '{auto, s, ms, us}')
        WHEN 's' THEN 1 WHEN 'ms' THEN 1e-3 WHEN 'us' THEN 1e-6 END
$$;

-- An event's length in seconds. A timestamp column is taken as the event's other end.
CREATE OR REPLACE FUNCTION spoor._duration_expression(source regclass, settings jsonb)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    duration text := settings ->> 'duration';
    column_type regtype := spoor._column_type(source, duration);
    seconds text;
BEGIN
    PERFORM spoor._require(settings ->> 'ts' IS NOT NULL, 'duration needs a ts column');
    IF column_type = 'interval'::regtype THEN
        seconds := format($sql$date_part('epoch', %I)$sql$, duration);
    ELSIF spoor._is_number(column_type) THEN
        seconds := format('%I::float8 * %s', duration, coalesce(spoor._duration_unit(settings), 1));
    ELSE
        seconds := format('abs(%s - %s)', spoor._seconds_expression(source, duration),
                          spoor._seconds_expression(source, settings ->> 'ts'));
    END IF;
    RETURN format('CASE WHEN %1$s BETWEEN 0 AND 1e12::float8 THEN %1$s ELSE 0 END', seconds);
END
$$;

-- 1 for a start word plus 2 for an end word.
CREATE OR REPLACE FUNCTION spoor._words_expression(event text, settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        '(%1$s = ANY(%2$L::text[]) IS TRUE)::integer + 2 * (%1$s = ANY(%3$L::text[]) IS TRUE)::integer', event,
        ARRAY(SELECT jsonb_array_elements_text(nullif(settings -> 'start_words', 'null'))),
        ARRAY(SELECT jsonb_array_elements_text(nullif(settings -> 'end_words', 'null'))))
$$;

-- SQL expressions for each part of an event. `usable` is the test for rows that can be placed.
-- `key` is 0 where there is no value.
CREATE OR REPLACE FUNCTION spoor._stream_columns(source regclass, settings jsonb)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    columns jsonb := jsonb_build_object('id', spoor._key_expression(source, settings ->> 'id'));
    required text[] := ARRAY[format('%I IS NOT NULL', settings ->> 'id')];
    name text;
    key text;
BEGIN
    FOREACH name IN ARRAY '{actor, event}'::text[] LOOP
        CONTINUE WHEN settings ->> name IS NULL;
        columns := columns || jsonb_build_object(name, CASE name
            WHEN 'actor' THEN spoor._key_expression(source, settings ->> name)
            ELSE spoor._text_expression(source, settings ->> name) END);
        required := required || format('%I IS NOT NULL', settings ->> name);
    END LOOP;
    IF settings ->> 'ts' IS NOT NULL THEN
        columns := columns || jsonb_build_object(
            'seconds', spoor._seconds_expression(source, settings ->> 'ts'),
            'ts', quote_ident(settings ->> 'ts'), 'ts_type', spoor._column_type(source, settings ->> 'ts'));
        required := required || CASE WHEN spoor._is_number(spoor._column_type(source, settings ->> 'ts'))
            THEN format('abs(%I::float8) < 1e20::float8', settings ->> 'ts')
            ELSE format('isfinite(%I)', settings ->> 'ts') END;
    END IF;
    IF settings ->> 'duration' IS NOT NULL THEN
        columns := columns || jsonb_build_object('duration', spoor._duration_expression(source, settings));
    END IF;
    IF settings ->> 'labels' IS NOT NULL THEN
        columns := columns || jsonb_build_object(
            'label', spoor._key_expression(source, settings ->> 'labels'));
    END IF;
    IF coalesce(settings ->> 'start_words', settings ->> 'end_words') IS NOT NULL THEN
        PERFORM spoor._require(columns ? 'event', 'boundary words need an event column');
        columns := columns || jsonb_build_object('words', spoor._words_expression(columns ->> 'event', settings));
    END IF;
    IF settings ->> 'key' IS NOT NULL THEN
        key := spoor._text_expression(source, settings ->> 'key');
        IF settings ->> 'key_literal' IS NOT NULL THEN
            key := format('(spoor.sql_literals(%s))[%s]', key, (settings ->> 'key_literal')::integer);
        END IF;
        columns := columns || jsonb_build_object('key', format('coalesce(hashtextextended(%s, 0), 0)', key));
    END IF;
    RETURN columns || jsonb_build_object('usable', format('(%s)', array_to_string(required, ' AND ')));
END
$$;

-- A query for the usable events, with the same columns whatever the source has.
-- `id` is a bigint for any id, and `own_id` is the id in its own type.
CREATE OR REPLACE FUNCTION spoor._events_query(source regclass, settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT %s AS id, (%s)::bigint AS actor, (%s)::float8 AS seconds, (%s)::float8 AS duration,'
        ' %s AS event, (%s)::bigint AS label, %s AS words, (%s)::bigint AS key, %I AS own_id FROM %s WHERE %s',
        c ->> 'id', coalesce(c ->> 'actor', '0'), coalesce(c ->> 'seconds', '0'),
        coalesce(c ->> 'duration', '0'), coalesce(c ->> 'event', $sql$''::text$sql$),
        coalesce(c ->> 'label', 'NULL'), coalesce(c ->> 'words', '0'), coalesce(c ->> 'key', '0'),
        settings ->> 'id', source, c ->> 'usable')
    FROM spoor._stream_columns(source, settings) AS c
$$;

-- Seconds from the end of the event before, within the window `stream` of an _events_query.
-- Rounded to microseconds, so that a gap of exactly the timeout is never taken for a longer one.
CREATE OR REPLACE FUNCTION spoor._gap_expression(settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN settings ->> 'ts' IS NULL THEN 'NULL::float8' ELSE format(
        'round(float8larger(seconds - lag(seconds) OVER stream - %s, 0) * 1e6::float8) / 1e6::float8',
        CASE WHEN settings ->> 'ts_marks' = 'start' THEN 'lag(duration) OVER stream' ELSE 'duration' END)
    END
$$;

-- A query for the rows of an _events_query, in stream order, with what each gap shows.
-- A key changes against the actor's last key that was not NULL.
CREATE OR REPLACE FUNCTION spoor._gaps_query(events text, settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        SELECT *, lag(TRUE) OVER stream IS NULL AS is_first, %s AS gap, %s AS at_word, %s AS new_key
        FROM (%s) AS events
        WINDOW stream AS (PARTITION BY actor ORDER BY seconds, id)
        ORDER BY actor, seconds, id
    $sql$,
    spoor._gap_expression(settings),
    CASE WHEN coalesce(settings ->> 'start_words', settings ->> 'end_words') IS NULL THEN 'FALSE'
         ELSE '(words & 1 > 0 OR lag(words, 1, 0) OVER stream & 2 > 0)' END,
    CASE WHEN settings ->> 'key' IS NULL THEN 'FALSE'
         ELSE 'nullif(key, 0) <> spoor._last_value(nullif(key, 0))'
              ' OVER (stream ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) IS TRUE' END,
    events)
$$;

-- The mark of a row of a _gaps_query, for 'splitting' or for 'training'.
CREATE OR REPLACE FUNCTION spoor._mark_expression(settings jsonb, purpose text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('CASE WHEN is_first THEN 2 WHEN new_key OR (at_word AND %L) THEN 1 ELSE -1 END',
                  coalesce(settings ->> 'words_in', 'both') IN ('both', purpose))
$$;

CREATE OR REPLACE FUNCTION spoor._second(earlier bigint, later bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $$ SELECT later $$;

-- The last value that is not NULL.
CREATE OR REPLACE AGGREGATE spoor._last_value (bigint)(sfunc = spoor._second, stype = bigint);
