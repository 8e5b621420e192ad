-- What funnels, paths, retention and sequences share: steps, and the events of each journey.
-- A journey is a session where sessions are given, and otherwise all of an actor's events.

CREATE OR REPLACE FUNCTION spoor._has_event(events spoor._event_source, condition text)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    is_there boolean;
BEGIN
    EXECUTE format('SELECT TRUE FROM %s WHERE %s LIMIT 1', events.source, condition) INTO is_there;
    RETURN is_there IS TRUE;
END
$$;

-- A source without events has no unknown ones: its results are empty.
CREATE OR REPLACE FUNCTION spoor._refuse_unknown_event(events spoor._event_source, wanted text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    likeliest text;
BEGIN
    -- Likeness is the share of pairs of letters that two names have in common.
    EXECUTE spoor._fill($sql$
        WITH names AS MATERIALIZED (
            SELECT {event} AS event, count(*) AS uses FROM {source} WHERE {event} IS NOT NULL
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5000
        )
        SELECT string_agg(quote_literal(left(event, 80)), ', ') FROM (
            SELECT event FROM names
            ORDER BY (SELECT count(*) FROM generate_series(1, least(length($1), 200)) AS place
                      WHERE strpos(lower(event) || ' ', substr(lower($1) || ' ', place, 2)) > 0
                     )::float8 / (length($1) + length(event) + 1) DESC, uses DESC, event
            LIMIT 5
        ) AS closest
    $sql$, 'event', (spoor._event_expressions(events)).event, 'source', events.source::text)
    INTO likeliest USING wanted;
    IF likeliest IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no event %L', events.source, wanted),
            HINT = format('The closest are %s.', likeliest);
    END IF;
END
$$;

-- The events that a step stands for: the one of exactly that name, or else those that its
-- alternatives match. | separates alternatives, * is any text, and \ takes away their meaning.
CREATE OR REPLACE FUNCTION spoor._step_events(events spoor._event_source, step text)
RETURNS text[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    event text := (spoor._event_expressions(events)).event;
    alternative text;
    pattern text;
    matched text[];
    names text[] := '{}';
BEGIN
    IF spoor._has_event(events, format('%s = %L', event, step)) THEN
        RETURN ARRAY[step];
    END IF;
    FOR alternative IN SELECT btrim(part[1]) FROM regexp_matches(step, '(?:[^|\\]|\\.?)+', 'g') AS part LOOP
        SELECT string_agg(CASE piece[1] WHEN '*' THEN '%'
                               ELSE regexp_replace(right(piece[1], 1), '[%_\\]', '\\\&') END, '' ORDER BY place)
        INTO pattern FROM regexp_matches(alternative, '\\[|*\\]|.', 'g') WITH ORDINALITY AS pieces (piece, place);
        EXECUTE spoor._fill($sql$
            SELECT array_agg(event)
            FROM (SELECT {event} AS event FROM {source} WHERE {event} LIKE {pattern} GROUP BY 1) AS names
        $sql$, 'event', event, 'source', events.source::text, 'pattern', quote_nullable(pattern)) INTO matched;
        PERFORM spoor._refuse_unknown_event(events, alternative) WHERE matched IS NULL;
        names := names || matched;
    END LOOP;
    PERFORM spoor._refuse_unknown_event(events, step) WHERE names = '{}';
    RETURN names;
END
$$;

-- The test that a row's event is one of `names`.
CREATE OR REPLACE FUNCTION spoor._is_among(names text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE cardinality(names) WHEN 1 THEN format('event = %L', names[1])
                ELSE format('event = ANY(%L::text[])', names) END
$$;

-- An event's time in the column's own type, which is the cheapest to sort. A date is its midnight.
CREATE OR REPLACE FUNCTION spoor._moment_expression(events spoor._event_source)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN events.ts IS NULL THEN 'NULL::timestamptz'
        WHEN spoor._column_type(events.source, events.ts) IN ('timestamp'::regtype, 'date'::regtype)
            THEN format('%I::timestamp', events.ts)
        ELSE (spoor._event_expressions(events)).ts END
$$;

-- True. A query that calls it gets no parallel plan, which would shuffle its rows.
CREATE OR REPLACE FUNCTION spoor._scans_in_order()
RETURNS boolean
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT TRUE $$;

-- An expression that orders the events at one instant: the id, or else the place of the row in the source.
-- The places count backwards where the newest rows come first. A distributed table's rows have no order.
CREATE OR REPLACE FUNCTION spoor._turn_expression(events spoor._event_source)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_newest_first boolean;
BEGIN
    IF events.id IS NOT NULL THEN
        RETURN quote_ident(events.id);
    ELSIF spoor._is_distributed(events.source) THEN
        PERFORM spoor._require(events.ts IS NOT NULL,
                               format('%s has neither an id nor a time to order its rows by', events.source));
        RETURN spoor._text_expression(events.source, coalesce(events.event, events.ts));
    ELSIF events.ts IS NOT NULL THEN
        EXECUTE spoor._fill($sql$
            SELECT count(*) FILTER (WHERE ts < previous) > 2 * count(*) FILTER (WHERE ts > previous)
            FROM (SELECT {ts} AS ts, lag({ts}) OVER () AS previous FROM {source} LIMIT 1000) AS first_rows
        $sql$, 'ts', quote_ident(events.ts), 'source', events.source::text) INTO is_newest_first;
    END IF;
    RETURN CASE WHEN is_newest_first THEN '- ' ELSE '' END || CASE
        WHEN (SELECT longest = total FROM spoor._heap_pages(events.source))
            THEN $sql$('x' || encode(tidsend(ctid), 'hex'))::bit(48)::bigint$sql$
        ELSE 'CASE WHEN (SELECT spoor._scans_in_order()) THEN row_number() OVER () END' END;
END
$$;

-- Whether the turns of a source's first rows mostly follow their times. Random ids and shuffled rows do not.
CREATE OR REPLACE FUNCTION spoor._turns_follow_time(events spoor._event_source, OUT follow boolean)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE spoor._fill($sql$
        SELECT count(*) FILTER (WHERE ts > previous) > 2 * count(*) FILTER (WHERE ts < previous)
        FROM (
            SELECT ts, lag(ts) OVER (ORDER BY turn) AS previous
            FROM (SELECT {ts} AS ts, {turn} AS turn FROM {source} LIMIT 1000) AS first_rows
        ) AS moves
    $sql$, 'ts', quote_ident(events.ts), 'turn', spoor._turn_expression(events), 'source', events.source::text)
    INTO follow;
    -- Without ids, a distributed table's turns are the names of its events.
    follow := follow AND (events.id IS NOT NULL OR NOT spoor._is_distributed(events.source));
END
$$;

-- The events that meet `condition`, as a FROM item with `journey` and `columns`, and a table to drop afterwards.
-- `columns` may use those of _events_query, `extras`, and `moment` and `turn`, which give the order of events.
-- On Citus each journey lies on one worker, so that GROUP BY journey runs there.
CREATE OR REPLACE FUNCTION spoor._journey_rows(
    events spoor._event_source, columns text, condition text DEFAULT 'TRUE', extras text[] DEFAULT '{}',
    OUT item text, OUT work regclass
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lies_together boolean := events.sessions IS NULL AND (spoor._distribution(events.source)).key = events.actor;
    query text;
BEGIN
    extras := extras || (spoor._moment_expression(events) || ' AS moment')
                     || (spoor._turn_expression(events) || ' AS turn');
    -- Ids are only needed to join sessions. Any column in their place spares _events_query making some up.
    IF events.id IS NULL AND events.sessions IS NULL THEN
        events.id := coalesce(events.event, events.ts);
    END IF;
    query := spoor._fill('SELECT {journey} AS journey, {columns} FROM ({events}) AS events WHERE {condition}',
        'journey', CASE WHEN lies_together THEN 'own_actor' WHEN events.sessions IS NULL THEN 'actor'
                        ELSE 'session' END,
        'columns', columns, 'events', spoor._events_query(events, extras), 'condition', condition);
    IF lies_together THEN
        item := format('(%s) AS given', query);
    ELSE
        SELECT * INTO item, work FROM spoor._regrouped(events.source, query, 'journey');
    END IF;
END
$$;

-- Notes whether any value in `columns` may be empty or have blanks around it. One scan for that costs less than
-- cleaning every row. Modulo 128, the codes of all blanks are at most 32, the no-break space's too.
CREATE OR REPLACE FUNCTION spoor._noting_blanks(INOUT events spoor._event_source, VARIADIC columns text[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    test text;
BEGIN
    SELECT string_agg(spoor._fill('ascii({text}) % 128 <= 32 OR ascii(reverse({text})) % 128 <= 32',
                                  'text', spoor._text_expression(events.source, name)), ' OR ')
    INTO test FROM unnest(columns) AS name WHERE spoor._is_text(events.source, name);
    IF test IS NOT NULL THEN
        -- Counting gets a parallel plan, which LIMIT 1 would not.
        EXECUTE format('SELECT count(*) > 0 FROM %s WHERE %s', events.source, test) INTO events.has_blanks;
    END IF;
END
$$;

-- spoor._find_events for a function that needs only the order of events, which ids or the rows can give.
CREATE OR REPLACE FUNCTION spoor._find_ordered_columns(
    source regclass, id text, actor text, ts text, event text, sessions regclass, OUT events spoor._event_source
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require(event IS NOT NULL, 'event must name a column');
    events := spoor._find_events(source, id, actor, ts, event, NULL, sessions, in_row_order => TRUE, needs => ARRAY[
        'event', CASE WHEN sessions IS NULL THEN 'actor' ELSE 'event' END,
        CASE WHEN spoor._likely_columns(source, 'ts', ARRAY[actor, event]) IS NULL THEN 'event' ELSE 'ts' END]);
    -- A file without times is loaded with an empty column for them.
    IF events.ts IS NOT NULL AND NOT spoor._has_event(events, format('%I IS NOT NULL', events.ts))
       AND spoor._has_event(events, 'TRUE') THEN
        events.ts := NULL;
    END IF;
END
$$;

-- The same, for a function that goes on to read the events.
CREATE OR REPLACE FUNCTION spoor._find_ordered_events(
    source regclass, id text, actor text, ts text, event text, sessions regclass
)
RETURNS spoor._event_source
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._noting_blanks(events, events.event, CASE WHEN events.sessions IS NULL THEN events.actor END)
    FROM spoor._find_ordered_columns(source, id, actor, ts, event, sessions) AS events
$$;
