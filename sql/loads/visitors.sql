-- Gives a user's own table the actors and events that a load of its rows would have.

CREATE OR REPLACE FUNCTION spoor._tie_visitors(
    source regclass, target text, replace boolean, OUT events bigint, OUT actors bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    users text[] := spoor._usual_columns(source, 'user');
    visitors text[] := spoor._usual_columns(source, 'visitor');
    names text[] := spoor._usual_columns(source, 'event');
BEGIN
    PERFORM spoor._check_source(source);
    IF '{}' IN (users, visitors, names) THEN
        RAISE undefined_column USING
            MESSAGE = format('%s needs a column each for the user, the visitor and the event', source),
            HINT = format('Its columns are %s. In a view, call those three user_id, anonymous_id and event.',
                          array_to_string(spoor._column_names(source), ', '));
    END IF;
    PERFORM spoor._write_output(target, spoor._fill($sql$
        SELECT coalesce(ties.person, given.actor) COLLATE "default" AS actor, given.event COLLATE "default" {others}
        FROM (SELECT {actor} AS actor, {event} AS event {others} FROM {source} AS given) AS given
        LEFT JOIN ({ties}) AS ties ON ties.visitor = given.actor
    $sql$, 'source', source::text, 'actor', spoor._first_id(users, visitors), 'event', spoor._first_event(names),
        'ties', spoor._ties_query(source, users, visitors), 'others', others), replace)
    FROM (SELECT string_agg(format(', given.%I', name), '') FROM unnest(spoor._column_names(source)) AS name
          WHERE name NOT IN ('actor', 'event')) AS columns (others);
    EXECUTE format('SELECT count(*), count(DISTINCT actor) FROM %s', target) INTO events, actors;
END
$$;

CREATE OR REPLACE FUNCTION spoor.tie_visitors(source regclass, output text, replace boolean DEFAULT FALSE)
RETURNS TABLE (events bigint, actors bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._tie_visitors(
        source, spoor._output_table(output, pg_catalog.current_schema(), replace, source), replace)
$$;
COMMENT ON FUNCTION spoor.tie_visitors IS
'Copies a table of events, with the actor and event that spoor load would give each row: where rows tie
an anonymous id to one user, that visitor''s events are the user''s.';
