-- Events in order, with the pause before each and what is known of a boundary there.

-- 1 for a start word plus 2 for an end word; NULL where there are no such words.
CREATE OR REPLACE FUNCTION spoor._words_expression(event text, cuts spoor._known_cuts)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill(
        '({event} = ANY({starts}::text[]) IS TRUE)::integer + 2 * ({event} = ANY({ends}::text[]) IS TRUE)::integer',
        'event', event, 'starts', quote_nullable(cuts.start_words), 'ends', quote_nullable(cuts.end_words))
    WHERE coalesce(cuts.start_words, cuts.end_words) IS NOT NULL
$$;

-- SQL expressions over the source; NULL for evidence that is not given. `key` is 0 where there is no value.
CREATE OR REPLACE FUNCTION spoor._cut_expressions(
    events spoor._event_source, cuts spoor._known_cuts, OUT label text, OUT words text, OUT key text
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF cuts.labels = events.tags THEN
        label := format('hashtextextended(spoor._request_tag(%s), 0)', events.tags);
    ELSIF cuts.labels IS NOT NULL THEN
        label := spoor._group_expression(events.source, cuts.labels);
    END IF;
    IF coalesce(cuts.start_words, cuts.end_words) IS NOT NULL THEN
        PERFORM spoor._require(events.event IS NOT NULL, 'boundary words need an event column');
        words := spoor._words_expression(spoor._text_expression(events.source, events.event), cuts);
    END IF;
    IF cuts.key IS NOT NULL THEN
        key := spoor._text_expression(events.source, cuts.key);
        IF cuts.key_literal IS NOT NULL THEN
            key := format('(spoor.sql_literals(%s))[%s]', key, cuts.key_literal);
        END IF;
        key := format('coalesce(hashtextextended(%s, 0), 0)', key);
    END IF;
END
$$;

-- A query for (id, own_id, actor, seconds, duration, event, label, words, key). Each actor's events are a
-- sequence; with events.sessions, each session stands in for an actor. `carried` names more source columns
-- to give, as carried_1 and so on. It also brings the rows that cannot be used, and the column `usable`.
-- `extras` maps the names of further columns to their expressions.
CREATE OR REPLACE FUNCTION spoor._sequences_query(
    events spoor._event_source, cuts spoor._known_cuts, carried text[] DEFAULT NULL, extras jsonb DEFAULT NULL
)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT id, own_id, %s AS actor, seconds, duration, event, label, words, key%s%s%s FROM (%s) AS events',
        CASE WHEN events.sessions IS NULL THEN 'actor' ELSE 'session' END,
        (SELECT string_agg(', ' || name, '') FROM jsonb_object_keys(extras) AS name),
        ', ' || spoor._for_each('carried_%s', cardinality(carried)),
        CASE WHEN carried IS NULL THEN '' WHEN events.sessions IS NULL THEN ', usable'
             ELSE ', usable AND session IS NOT NULL AS usable' END,
        spoor._events_query(events, ARRAY[
            format('(%s)::bigint AS label', coalesce(label, 'NULL')), coalesce(words, '0') || ' AS words',
            format('(%s)::bigint AS key', coalesce(key, '0'))
        ] || ARRAY(SELECT format('%I AS carried_%s', name, n) FROM unnest(carried) WITH ORDINALITY AS names (name, n))
          || ARRAY(SELECT format('%s AS %s', e.value, e.key) FROM jsonb_each_text(extras) AS e),
        all_rows => carried IS NOT NULL))
    FROM spoor._cut_expressions(events, cuts)
$$;

-- Seconds from the end of the event before, within the window `stream` over an _events_query.
-- Rounded to microseconds, so that a gap of exactly the timeout is never taken for a longer one.
CREATE OR REPLACE FUNCTION spoor._gap_expression(events spoor._event_source)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN events.ts IS NULL THEN 'NULL::float8' ELSE format(
        'round(float8larger(seconds - lag(seconds) OVER stream - %s, 0) * 1e6::float8) / 1e6::float8',
        CASE WHEN events.ts_marks = 'start' THEN 'lag(duration) OVER stream' ELSE 'duration' END)
    END
$$;

-- A query for the rows of a _sequences_query with integer ids, in stream order, with what each gap shows.
-- A key changes against the actor's last key that was not NULL.
CREATE OR REPLACE FUNCTION spoor._gaps_query(query text, events spoor._event_source, cuts spoor._known_cuts)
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
    spoor._gap_expression(events),
    CASE WHEN coalesce(cuts.start_words, cuts.end_words) IS NULL THEN 'FALSE'
         ELSE '(words & 1 > 0 OR lag(words, 1, 0) OVER stream & 2 > 0)' END,
    CASE WHEN cuts.key IS NULL THEN 'FALSE'
         ELSE 'nullif(key, 0) <> spoor._last_value(nullif(key, 0))'
              ' OVER (stream ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) IS TRUE' END,
    query)
$$;

-- The mark (see spoor._stream) of a row of a _gaps_query, for 'splitting' or for 'training'.
CREATE OR REPLACE FUNCTION spoor._mark_expression(cuts spoor._known_cuts, purpose text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('CASE WHEN is_first THEN 2 WHEN new_key OR (at_word AND %L) THEN 1 ELSE -1 END',
                  coalesce(cuts.words_in, 'both') IN ('both', purpose))
$$;

CREATE OR REPLACE FUNCTION spoor._second(earlier bigint, later bigint)
RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $$ SELECT later $$;

-- The last value that is not NULL.
CREATE OR REPLACE AGGREGATE spoor._last_value (bigint)(sfunc = spoor._second, stype = bigint, parallel = safe);
