-- How surprising a source is under an n-gram model.

CREATE OR REPLACE FUNCTION spoor._surprisal_table(
    version spoor._model_versions, source regclass, target text, engine text, sessions regclass DEFAULT NULL
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    events spoor._event_source := spoor._ngram_events(version, source, sessions);
BEGIN
    version.parameters := version.parameters || '{"method": "surprisal"}';
    engine := spoor._session_engine(engine, source, 'entropy');
    PERFORM spoor._check_unique_ids(source, events.id, engine);
    PERFORM spoor._apply_to_stream(
        version, events, jsonb_populate_record(NULL::spoor._known_cuts, version.settings - 'labels'), target, engine,
        '_write_surprisals', 'NULL::float8 AS surprisal, NULL::float8 AS entropy');
    RETURN target::regclass;
END
$$;

-- With a target, the table of surprisals is kept there.
CREATE OR REPLACE FUNCTION spoor._measure_surprisal(
    model text, source regclass, sessions regclass, target text, replace boolean, engine text,
    OUT events bigint, OUT unusable bigint, OUT cross_entropy double precision, OUT perplexity double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft regclass := spoor._surprisal_table(
        spoor._ngram_version(model), source,
        CASE WHEN target IS NULL THEN spoor._draft_beside(source) ELSE spoor._draft_table(target) END, engine,
            sessions);
BEGIN
    EXECUTE format('SELECT count(*), count(*) - count(surprisal), avg(surprisal) FROM %s', draft)
    INTO events, unusable, cross_entropy;
    perplexity := 2 ^ cross_entropy;
    IF target IS NULL THEN
        PERFORM spoor._drop_tables(draft);
    ELSE
        PERFORM spoor._publish_table(draft, target, replace);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor.surprisals(
    model text, source regclass, output text, replace boolean DEFAULT FALSE, engine text DEFAULT 'auto',
    sessions regclass DEFAULT NULL
)
RETURNS TABLE (events bigint, unusable bigint, cross_entropy double precision, perplexity double precision)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._measure_surprisal(
        model, source, sessions, spoor._output_table(output, pg_catalog.current_schema(), replace, source, sessions),
        replace, engine)
$$;
COMMENT ON FUNCTION spoor.surprisals IS
'Writes (id, surprisal, entropy) for every row: -log2 of the event''s probability, and the mean of
that since the first event of the actor, or of the session if given sessions, or the last boundary word.';

CREATE OR REPLACE FUNCTION spoor.cross_entropy(
    model text, source regclass, engine text DEFAULT 'auto', sessions regclass DEFAULT NULL
)
RETURNS TABLE (events bigint, unusable bigint, cross_entropy double precision, perplexity double precision)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT * FROM spoor._measure_surprisal(model, source, sessions, NULL, FALSE, engine) $$;
COMMENT ON FUNCTION spoor.cross_entropy IS
'The mean surprisal of a source''s events under a model, in bits, and the perplexity, 2 to that
power. The ends of sequences are not scored.';
