CREATE OR REPLACE FUNCTION spoor.starts_session(
    model text,
    events text[],
    times timestamptz[] DEFAULT NULL,
    durations interval[] DEFAULT NULL,
    OUT starts boolean,
    OUT confidence real
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := spoor._session_version(model);
    columns spoor._event_source := spoor._events_in(NULL, version.settings);
    cuts spoor._known_cuts := jsonb_populate_record(NULL::spoor._known_cuts, version.settings);
    size integer := cardinality(events);
    stream spoor._stream;
    score float8;
BEGIN
    PERFORM spoor._require(NOT spoor._spans_actors(version.parameters),
                           format('the sessions of model %L span actors, so one actor''s events cannot tell', model),
                           'Use spoor.sessionize or spoor.update_sessions.'),
            spoor._require(size > 0 AND array_position(events, NULL) IS NULL,
                           'events must hold at least the incoming event, and no NULL'),
            spoor._require(columns.ts IS NULL OR (
                               SELECT count(*) = size FROM unnest(times) AS t WHERE isfinite(t)),
                           format('model %L needs a finite time for each event', model),
                           'Pass times, with one for each of the events.'),
            spoor._require(coalesce(cardinality(durations), size) = size, 'durations must match events');
    EXECUTE format(
        'SELECT array_agg(token), array_agg(gap), array_agg(%s) FROM (%s) AS gaps',
        spoor._mark_expression(cuts, 'splitting'),
        spoor._gaps_query(spoor._tokens_query(format($sql$
            SELECT id, 0 AS actor, event COLLATE "C" AS event, NULL AS label, 0::bigint AS key, %s AS words,
                   coalesce(max(date_part('epoch', ts)) OVER (ORDER BY id), 0) AS seconds,
                   coalesce(date_part('epoch', duration), 0) AS duration
            FROM unnest($1, $2[:$4], $3) WITH ORDINALITY AS given (event, ts, duration, id)
        $sql$, coalesce(spoor._words_expression('event', cuts), '0')), version.id, size), columns, cuts))
    INTO stream.tokens, stream.gaps, stream.marks USING events, times, durations, size;

    SELECT scores[size] INTO score FROM spoor._block_scores(version, stream, 1, size, NULL);
    starts := score > 0;
    confidence := spoor._confidence(score, (version.parameters ->> 'slope')::float8);
END
$$;
COMMENT ON FUNCTION spoor.starts_session IS
'The online rule: whether the last of `events` starts a session, given the actor''s events before
it, oldest first. Pass at least the open session. It is what sessionize would say if the stream
ended here, without the evidence of a key column.';
