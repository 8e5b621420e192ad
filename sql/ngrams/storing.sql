-- Storing a version's counts and their totals, in full or as changes to an earlier version. A base's id is given
-- as a subquery: the planner would take an id that its statistics lack to have no rows, and pick any index.

CREATE OR REPLACE FUNCTION spoor._note_totals(version bigint)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
    INSERT INTO spoor._ngram_totals (version_id, size, times, grams, total)
    SELECT version, cardinality(gram), least(count, 7), count(*), sum(count) FROM spoor._ngrams_of(version)
    GROUP BY 2, 3
$$;

-- The select-list items for the key of the column `gram`.
CREATE OR REPLACE FUNCTION spoor._ngram_key()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT 'spoor._context_key(trim_array(gram, 1)) AS context, gram[cardinality(gram)] AS token'::pg_catalog.text $$;

-- Gives a draft the n-grams of a table of (gram, count).
CREATE OR REPLACE FUNCTION spoor._store_ngrams(version_id bigint, counts regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    EXECUTE format($sql$
        INSERT INTO spoor._ngrams (version_id, gram, count, context, token) SELECT $1, gram, count, %s FROM %s
        ORDER BY 4, 5   -- The index's own order
    $sql$, spoor._ngram_key(), counts) USING version_id;
    PERFORM spoor._note_totals(version_id);
END
$$;

CREATE OR REPLACE FUNCTION spoor._drop_longer_ngrams(version bigint, longest integer)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    DELETE FROM spoor._ngrams WHERE version_id = version AND cardinality(gram) > longest;
    DELETE FROM spoor._ngram_totals WHERE version_id = version AND size > longest;
$$;

-- Gives a draft the rows of the version `earlier`, and returns the id that they are stored under. Versions that
-- share rows form one line, so after restore_model has gone back along it, the draft starts another with a copy.
CREATE OR REPLACE FUNCTION spoor._inherit_ngrams(draft bigint, earlier bigint)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    shared bigint := spoor._base_version(earlier);
BEGIN
    IF EXISTS (SELECT FROM spoor._ngrams WHERE version_id = (SELECT shared) AND replaced_in > earlier) THEN
        INSERT INTO spoor._vocabulary (version_id, token, event)
        SELECT draft, token, event FROM spoor._vocabulary_of(earlier);
        INSERT INTO spoor._ngrams (version_id, gram, count, context, token)
        SELECT draft, gram, count, context, token FROM spoor._ngrams_of(earlier);
        RETURN draft;
    END IF;
    UPDATE spoor._model_versions
    SET base = shared, owner = (SELECT owner FROM spoor._model_versions WHERE id = shared) WHERE id = draft;
    RETURN shared;
END
$$;

-- Makes a draft the version `earlier` plus a table of (gram, count), whose events the draft `counting` holds.
-- A count may be negative.
CREATE OR REPLACE FUNCTION spoor._add_ngrams(draft bigint, earlier bigint, counting bigint, counts regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET jit = off
AS $$
DECLARE
    shared bigint := spoor._inherit_ngrams(draft, earlier);
    known integer := spoor._last_token(earlier);
BEGIN
    INSERT INTO spoor._vocabulary (version_id, token, event, added_in)
    SELECT shared, token, event, draft FROM spoor._vocabulary WHERE version_id = counting AND token > known;
    EXECUTE format($sql$
        WITH batch AS MATERIALIZED (
            SELECT gram, count, %s FROM %s ORDER BY 3, 4
        ), changes AS MATERIALIZED (
            SELECT b.gram, b.context, b.token, old.place,
                   old.count AS old_count, b.count + coalesce(old.count, 0) AS new_count
            FROM batch b LEFT JOIN LATERAL (
                SELECT g.ctid AS place, g.count FROM spoor._ngrams g
                WHERE g.version_id = (SELECT $1) AND g.context = b.context AND g.token = b.token
                  AND g.replaced_in IS NULL LIMIT 1
            ) AS old ON TRUE
        ), replaced AS (
            UPDATE spoor._ngrams SET replaced_in = $2
            WHERE ctid = ANY(ARRAY(SELECT place FROM changes WHERE place IS NOT NULL))
        ), added AS (
            INSERT INTO spoor._ngrams (version_id, gram, count, context, token, added_in)
            SELECT $1, gram, new_count, context, token, $2 FROM changes WHERE new_count > 0
        ), totals (size, times, grams, total) AS (
            SELECT size, times, grams, total FROM spoor._ngram_totals WHERE version_id = $3
            UNION ALL SELECT cardinality(gram), least(new_count, 7), 1, new_count FROM changes WHERE new_count > 0
            UNION ALL SELECT cardinality(gram), least(old_count, 7), -1, -old_count FROM changes WHERE old_count > 0
        )
        INSERT INTO spoor._ngram_totals (version_id, size, times, grams, total)
        SELECT $2, size, times, sum(grams), sum(total) FROM totals GROUP BY size, times HAVING sum(grams) <> 0
    $sql$, spoor._ngram_key(), counts) USING shared, draft, earlier;
END
$$;

-- Deletes the n-grams that no kept version of a model has.
CREATE OR REPLACE FUNCTION spoor._drop_replaced_ngrams(model text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    line record;
BEGIN
    FOR line IN
        SELECT coalesce(base, id) AS base, min(id) AS oldest_kept FROM spoor._model_versions v
        WHERE v.model = _drop_replaced_ngrams.model AND v.version IS NOT NULL GROUP BY 1
    LOOP
        DELETE FROM spoor._ngrams WHERE version_id = (SELECT line.base) AND replaced_in <= line.oldest_kept;
    END LOOP;
END
$$;

-- The end of a sequence is counted like an event, but is none.
CREATE OR REPLACE FUNCTION spoor._ngram_summary(
    version bigint, OUT events bigint, OUT vocabulary bigint, OUT ngrams bigint
)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
    SELECT sum(total) FILTER (WHERE size = 1) - (
               SELECT count FROM spoor._ngrams_of(version) WHERE context = spoor._context_key('{}') AND token = -2),
           sum(grams) FILTER (WHERE size = 1) - 1, sum(grams)
    FROM spoor._ngram_totals WHERE version_id = version
$$;

-- Releases up to 0.2.0 stored no totals or hubs, but rows with a count of 0.
CREATE OR REPLACE FUNCTION spoor._complete_ngrams(version spoor._model_versions)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM spoor._ngram_totals WHERE version_id = version.id)
       AND EXISTS (SELECT FROM spoor._ngrams WHERE version_id = version.id) THEN
        DELETE FROM spoor._ngrams WHERE version_id = version.id AND count <= 0;
        PERFORM spoor._note_totals(version.id);
        PERFORM spoor._note_hubs(version.id, (spoor._whole_stream_model(version)).parameters)
        WHERE version.parameters ? 'order';
    END IF;
END
$$;

DO $$
DECLARE
    version spoor._model_versions;
BEGIN
    FOR version IN SELECT * FROM spoor._model_versions LOOP
        BEGIN
            PERFORM spoor._complete_ngrams(version);
        EXCEPTION WHEN data_corrupted OR data_exception OR integrity_constraint_violation THEN
            RAISE WARNING 'model % is damaged; train it again', quote_literal(coalesce(version.model, version.inside));
        END;
    END LOOP;
END
$$;
