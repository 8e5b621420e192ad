-- The parts of a bot model that know the site's paths: embeddings and n-grams.

-- Adds both to a draft, from the query `requests` (id, session, event, ip). Neither sees a label, so they leak
-- none into validation. A page that few addresses ask for is the event ''.
CREATE OR REPLACE FUNCTION spoor._fit_bot_sequences(version_id bigint, requests text, seed bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    opening regclass := spoor._work_table(format($sql$
        WITH opening AS MATERIALIZED (%s)
        SELECT id, session, CASE WHEN common THEN event ELSE '' END AS event
        FROM opening
        JOIN (SELECT event, count(DISTINCT hashtext(ip)) >= 4 AS common FROM opening GROUP BY event) AS pages
            USING (event)
    $sql$, requests));
    settings jsonb := jsonb_build_object('seed', seed) || '{"role": "embeddings", "id": "id", "session": "session",
        "event": "event", "dimensions": 4, "window_size": 5, "min_count": 1, "negatives": 5, "epochs": 5,
        "threads": 1}';
BEGIN
    PERFORM spoor._fill_embeddings(
        spoor._draft_version('embeddings', opening, settings, '{}', version_id), opening, settings);
    settings := '{"role": "order", "id": "id", "actor": "session", "event": "event"}';
    PERFORM spoor._fill_ngrams(spoor._draft_version('ngrams', opening, settings, model, version_id),
                               opening, settings, model, spoor._session_engine('auto', opening, 'entropy'))
    FROM CAST('{"order": 2, "smoothing": "witten_bell"}' AS jsonb) AS model;
END
$$;

-- A work table with a row for each session of the query `requests` (id, session, event): its mean surprisal,
-- its share of rare pages, and its mean embedding. Models of 0.1.0 have eight dimensions.
CREATE OR REPLACE FUNCTION spoor._sequence_features(version_id bigint, requests text)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    opening regclass := spoor._work_table(format($sql$
        SELECT id, session, CASE WHEN vector IS NULL THEN '' ELSE event END AS event, vector
        FROM (%s) AS opening
        LEFT JOIN (SELECT event, vector FROM spoor._embeddings WHERE version_id = %s AND event <> '') AS known
            USING (event)
    $sql$, requests, (spoor._bot_part(version_id, 'embeddings')).id));
    surprisals regclass := spoor._surprisal_table(
        spoor._bot_part(version_id, 'order'), opening, spoor._draft_table(),
        spoor._engine('auto', spoor._estimated_rows(opening) > 5000));
    learnt regclass := spoor._work_table(format($sql$
        SELECT session, avg(surprisal)::real AS surprisal, 1 - count(vector) / count(*)::float8 AS rare, %s
        FROM %s JOIN %s USING (id) GROUP BY session
    $sql$, spoor._for_each('avg(coalesce(vector[%1$s], 0))::real AS e%1$s', 8), opening, surprisals));
BEGIN
    PERFORM spoor._drop_tables(surprisals);
    RETURN learnt;
END
$$;
