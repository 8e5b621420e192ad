CREATE OR REPLACE FUNCTION spoor.frequent_sequences(
    source regclass,
    min_support double precision,
    sessions regclass DEFAULT NULL,
    max_size integer DEFAULT NULL,
    min_size integer DEFAULT 1,
    max_gap integer DEFAULT NULL,
    max_pause interval DEFAULT NULL,
    closed boolean DEFAULT FALSE,
    outcome text DEFAULT NULL,
    max_patterns bigint DEFAULT 1000000,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (
    events text[], count bigint, support double precision,
    outcome_rate double precision, other_rate double precision, lift double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    stream spoor._event_source;
    is_local boolean := NOT spoor._is_distributed(source);
    given record;
    query text;
BEGIN
    PERFORM spoor._require_python('spoor.frequent_sequences');
    stream := spoor._find_ordered_events(source, id, actor, ts, event, sessions);
    PERFORM spoor._require(min_support > 0 AND min_support <= 1,
                           format('min_support must be above 0 and at most 1, not %s',
                                  coalesce(min_support::text, 'NULL')),
                           'It is a share of the sessions: 0.01 is 1%.'),
            spoor._in_range('max_size', coalesce(max_size, 1), 1, 2147483647),
            spoor._in_range('min_size', min_size, 1, coalesce(max_size, 2147483647)),
            spoor._in_range('max_gap', coalesce(max_gap, 0), 0, 2147483647),
            spoor._in_range('max_patterns', max_patterns, 1, 1e10),
            spoor._require(coalesce(max_pause >= interval '0', TRUE),
                           format('max_pause must not be negative, as %s is', max_pause)),
            spoor._require(max_pause IS NULL OR stream.ts IS NOT NULL, 'max_pause needs a ts column');
    given := spoor._journey_rows(stream, 'seconds, turn, event');
    -- The kernel takes integers.
    query := spoor._fill('SELECT {journey} AS journey, seconds, {turn} AS id, event FROM {item}', 'item', given.item,
        'journey', CASE WHEN is_local THEN 'journey' ELSE 'hashtextextended(journey::text, 0)' END,
        'turn', CASE WHEN is_local AND spoor._has_integer_ids(stream) THEN 'turn::bigint'
                     ELSE 'row_number() OVER (ORDER BY turn)' END);
    RETURN QUERY SELECT * FROM spoor._py_frequent_sequences(query, jsonb_build_object(
        'min_support', min_support, 'min_size', min_size, 'max_size', max_size, 'max_gap', max_gap,
        'max_pause', date_part('epoch', max_pause), 'closed', closed IS TRUE, 'max_patterns', max_patterns,
        'outcome', CASE WHEN outcome IS NOT NULL THEN spoor._step_events(stream, outcome) END));
    PERFORM spoor._drop_tables(given.work);
END
$$;
COMMENT ON FUNCTION spoor.frequent_sequences IS
'The sequences of events that occur, in order, in at least the share min_support of the sessions, or of
the actors if no sessions are given. Between one event of a sequence and the next there may be at most
max_gap others, and a time of at most max_pause. closed leaves out a sequence if one with an event more
is in the same sessions. Given an `outcome` event, only what comes before it is counted; outcome_rate and
other_rate are its chance in sessions with and without the sequence, lift is outcome_rate over its
chance in all, and the sequences that most surely raise or lower it come first. Otherwise the commonest
do. A sequence lowers the chance only as far as that holds when it may also come after the outcome.
A search of more than max_patterns sequences is an error.';
