-- Listing all of a model's n-grams.

-- Every n-gram seen, with its probability and that of its last token one order down, in one pass over the model.
CREATE OR REPLACE FUNCTION spoor._all_ngrams(model spoor._ngram_model)
RETURNS TABLE (gram integer[], context bigint, count bigint, probability double precision, shorter double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET enable_nestloop = off
SET enable_mergejoin = off
SET jit = off
AS $$
    WITH RECURSIVE estimates AS MATERIALIZED (
        SELECT gram, context, count, spoor._context_key(gram[2:]) AS suffix,
               spoor._kept_count(model, cardinality(gram), count) / spoor._denominator(
                   model, cardinality(gram), sum(count::float8) OVER followers, count(*) OVER followers,
                   min(count) OVER followers) AS own
        FROM spoor._ngrams_of(model.version_id)
        WINDOW followers AS (PARTITION BY context)
    ), mixed (gram, context, count, probability, shorter) AS (
        SELECT '{}'::integer[], NULL::bigint, NULL::bigint, 1 / model.outcomes, NULL::float8
        UNION ALL
        SELECT e.gram, e.context, e.count, own + model.mixed * m.probability, m.probability
        FROM mixed m JOIN estimates e ON e.suffix = spoor._context_key(m.gram) WHERE cardinality(m.gram) < model.size
    )
    SELECT * FROM mixed WHERE gram <> '{}'
$$;

CREATE OR REPLACE FUNCTION spoor.ngram_counts(model text)
RETURNS TABLE (context text[], event text, count bigint, probability double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan   -- Any other plan would flatten `events`, which makes subscripts slow.
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := spoor._ngram_version(model);
    events text[] := spoor._events_by_token(version.id, as_arpa => FALSE);
BEGIN
    RETURN QUERY
    SELECT ARRAY(SELECT events[unnest(trim_array(gram, 1))]), events[gram[cardinality(gram)]], g.count, g.probability
    FROM spoor._all_ngrams(spoor._smoothed_model(version.id, version.parameters)) AS g
    ORDER BY cardinality(gram), gram[1], gram[2], gram;
END
$$;
COMMENT ON FUNCTION spoor.ngram_counts IS
'Every n-gram seen, of every order, with its count and smoothed probability. <s> and </s> mark
the start and the end of a sequence.';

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

-- An array of the events whose subscripts are their tokens, which run from -2 without a gap.
CREATE OR REPLACE FUNCTION spoor._events_by_token(version_id bigint, as_arpa boolean)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH named (token, event) AS (
        SELECT token, CASE WHEN as_arpa THEN spoor.arpa_word(event) ELSE event END
        FROM spoor._whole_vocabulary(_events_by_token.version_id)
    )
    SELECT array_fill(NULL::text, '{1}', '{-3}') || ARRAY(
        SELECT event FROM (TABLE named UNION ALL SELECT * FROM spoor._special_tokens()) AS all_tokens ORDER BY token)
$$;

CREATE OR REPLACE FUNCTION spoor.export_arpa(model text)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
SET enable_nestloop = off
SET plan_cache_mode = force_generic_plan   -- As in ngram_counts
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := spoor._ngram_version(model);
    smoothed spoor._ngram_model := spoor._smoothed_model(version.id, version.parameters);
    words text[] := spoor._events_by_token(version.id, as_arpa => TRUE);
BEGIN
    RETURN QUERY
    WITH seen AS MATERIALIZED (
        SELECT * FROM spoor._all_ngrams(smoothed)
    ), weights AS (
        SELECT context, (1 - sum(probability)) / (1 - sum(shorter)) AS backoff FROM seen GROUP BY context
    ), listed AS (
        SELECT gram, probability FROM seen
        UNION ALL SELECT gram, probability FROM spoor._ngram_probabilities(smoothed, ARRAY[ROW('{0}')::spoor._gram])
        UNION ALL SELECT '{-1}', 0
    ), grams AS (
        SELECT cardinality(gram) AS k, concat_ws(E'\t',
            CASE WHEN probability > 0 THEN log(probability) ELSE -99 END,
            array_to_string(ARRAY(SELECT words[unnest(gram)]), ' '),
            CASE WHEN cardinality(gram) < smoothed.size THEN log(coalesce(backoff, 1)) END) AS line
        FROM listed LEFT JOIN weights ON context = spoor._context_key(gram)
    ), lines (section, k, part, line) AS (
        SELECT 1, 0, 0, E'\\data\\'
        UNION ALL SELECT 1, k, 0, format('ngram %s=%s', k, count(*)) FROM grams GROUP BY k
        UNION ALL SELECT DISTINCT 2, k, 0, '' FROM grams
        UNION ALL SELECT DISTINCT 2, k, 1, format(E'\\%s-grams:', k) FROM grams
        UNION ALL SELECT 2, k, 2, line FROM grams
        UNION ALL VALUES (3, 0, 0, ''), (3, 0, 1, E'\\end\\')
    )
    SELECT line FROM lines ORDER BY section, k, part, line COLLATE "C";
END
$$;
COMMENT ON FUNCTION spoor.export_arpa IS
'The lines of the model as an ARPA file, for KenLM or SRILM. Write it with psql -At -o FILE.';
