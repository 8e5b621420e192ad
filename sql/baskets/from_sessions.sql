-- Found sessions as baskets.

-- A work table with the columns basket, item, customer, ts and details; or NULL if there are no sessions. The last
-- three are NULL unless given: two columns and an expression. Without a column item, the items are the events.
CREATE OR REPLACE FUNCTION spoor._session_baskets(
    source regclass, sessions regclass, basket text, item text, id text, actor text, ts text, event text,
    kept_customer text DEFAULT NULL, kept_ts text DEFAULT NULL, details text DEFAULT NULL
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    events spoor._event_source;
BEGIN
    PERFORM spoor._check_source(source);
    IF sessions IS NULL AND basket = 'basket' AND basket <> ALL(spoor._column_names(source)) THEN
        RAISE undefined_column USING
            MESSAGE = format('%s has no column basket', source),
            HINT = format('Name the column with basket => ..., or make each session a basket with sessions => an '
                          'output of sessionize. Its columns are %s.',
                          array_to_string(spoor._column_names(source), ', '));
    ELSIF sessions IS NULL THEN
        RETURN NULL;
    END IF;
    IF item = 'item' AND NOT 'item' = ANY(spoor._column_names(source)) THEN
        item := coalesce(
            (spoor._find_events(source, id, actor, ts, event, sessions => sessions, needs => '{}')).event,
            spoor._find_column(source, 'event', '', is_needed => TRUE));
    END IF;
    PERFORM spoor._column_type(source, named)
    FROM unnest(item || array_remove(ARRAY[kept_customer, kept_ts], NULL)) AS named;
    -- Ids alone join rows to their sessions, so that a row without an item still makes its session a basket.
    events := CASE WHEN 'id' = ANY(spoor._column_names(sessions))
        THEN spoor._find_events(source, id, NULL, NULL, NULL, sessions => sessions)
        ELSE spoor._find_events(source, id, actor, ts, event, sessions => sessions) END;
    RETURN spoor._work_table(format(
        'SELECT session AS basket, item, customer, kept_ts AS ts, details FROM (%s) AS events',
        spoor._events_query(events, ARRAY[
            quote_ident(item) || ' AS item',
            coalesce(quote_ident(kept_customer), 'NULL::text') || ' AS customer',
            coalesce(quote_ident(kept_ts), 'NULL::timestamptz') || ' AS kept_ts',
            coalesce(details, 'NULL::text') || ' AS details'])));
END
$$;
