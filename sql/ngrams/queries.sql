-- Asking an n-gram model.

CREATE OR REPLACE FUNCTION spoor._named_ngrams(version_id bigint)
RETURNS TABLE (tokens integer[], words text[], count bigint, probability double precision, backoff double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off   -- The statistics may not know of a new version's rows.
SET jit = off
AS $$
    WITH names AS MATERIALIZED (
        SELECT token, event FROM spoor._vocabulary v WHERE v.version_id = _named_ngrams.version_id
        UNION ALL SELECT * FROM spoor._special_tokens()
    )
    SELECT gram, array_agg(event ORDER BY place), g.count, g.probability, g.backoff
    FROM spoor._ngrams g CROSS JOIN unnest(gram) WITH ORDINALITY AS parts (token, place) JOIN names USING (token)
    WHERE g.version_id = _named_ngrams.version_id
    GROUP BY gram, g.count, g.probability, g.backoff
$$;

CREATE OR REPLACE FUNCTION spoor.ngram_counts(model text)
RETURNS TABLE (context text[], event text, count bigint, probability double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT words[:cardinality(words) - 1], words[cardinality(words)], g.count, g.probability
    FROM spoor._named_ngrams((spoor._ngram_version(model)).id) AS g
    WHERE g.count > 0
    ORDER BY cardinality(words), tokens
$$;
COMMENT ON FUNCTION spoor.ngram_counts IS
'Every n-gram seen, of every order, with its count and smoothed probability. <s> and </s> mark
the start and the end of a sequence.';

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

CREATE OR REPLACE FUNCTION spoor.arpa_word(event text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(CASE WHEN ascii(letter) <= 32 OR letter IN ('%', '<', E'\\')
        THEN '%' || upper(lpad(to_hex(ascii(letter)), 2, '0')) ELSE letter END, '' ORDER BY place), '%')
    FROM string_to_table(event, NULL) WITH ORDINALITY AS letters (letter, place)
$$;
COMMENT ON FUNCTION spoor.arpa_word IS
'An event as export_arpa spells it: blanks, control characters, %, < and \ are percent-encoded.';

CREATE OR REPLACE FUNCTION spoor.export_arpa(model text)
RETURNS SETOF text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
SET enable_nestloop = off
SET jit = off
AS $$
    WITH version AS (
        SELECT id, (parameters ->> 'order')::integer AS size FROM spoor._ngram_version(model)
    ), words AS MATERIALIZED (
        SELECT token, spoor.arpa_word(event) AS event FROM spoor._vocabulary JOIN version ON version_id = id
        UNION ALL SELECT * FROM spoor._special_tokens()
    ), grams AS (
        SELECT cardinality(gram) AS k, concat_ws(E'\t',
            CASE WHEN probability > 0 THEN log(probability) ELSE -99 END,
            string_agg(event, ' ' ORDER BY place),
            CASE WHEN cardinality(gram) < size THEN log(backoff) END) AS line
        FROM spoor._ngrams JOIN version ON version_id = id
        CROSS JOIN unnest(gram) WITH ORDINALITY AS parts (token, place) JOIN words USING (token)
        GROUP BY gram, probability, backoff, size
    ), lines (section, k, part, line) AS (
        SELECT 1, 0, 0, E'\\data\\'
        UNION ALL SELECT 1, k, 0, format('ngram %s=%s', k, count(*)) FROM grams GROUP BY k
        UNION ALL SELECT DISTINCT 2, k, 0, '' FROM grams
        UNION ALL SELECT DISTINCT 2, k, 1, format(E'\\%s-grams:', k) FROM grams
        UNION ALL SELECT 2, k, 2, line FROM grams
        UNION ALL VALUES (3, 0, 0, ''), (3, 0, 1, E'\\end\\')
    )
    SELECT line FROM lines ORDER BY section, k, part, line COLLATE "C"
$$;
COMMENT ON FUNCTION spoor.export_arpa IS
'The lines of the model as an ARPA file, for KenLM or SRILM. Write it with psql -At -o FILE.';
