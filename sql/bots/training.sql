-- Training a bot model. Its parts are embeddings, n-grams of browsers' visits, and two BKM classifiers.

DO $$
BEGIN
    IF to_regtype('spoor.bot_summary') IS NULL THEN
        CREATE TYPE spoor.bot_summary AS (
            version integer, visits bigint, unusable bigint, learnt_from bigint, addresses bigint, kinds text [],
            held_out_bots bigint, held_out_browsers bigint, auc double precision, detection_rate double precision,
            false_alarm_rate double precision
        );
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._check_bot_labels(source regclass, visits regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lack text;
BEGIN
    EXECUTE format($sql$
        SELECT CASE
            WHEN count(*) = 0 THEN 'no request with an id, an actor, an event and a time'
            WHEN count(is_bot) = 0 THEN 'no user agents that name a browser or a bot'
            WHEN NOT bool_or(is_bot) THEN 'no bots that declare themselves'
            WHEN bool_and(is_bot) THEN 'no browsers'
            WHEN count(DISTINCT ip) FILTER (WHERE is_bot AND requests >= 3) < 2 THEN 'too few bots'
            WHEN count(DISTINCT ip) FILTER (WHERE NOT is_bot AND requests >= 3) < 2 THEN 'too few browsers' END
        FROM (SELECT ip COLLATE "C", requests, coalesce(label, claimed) <> 'human' AS is_bot FROM %s) AS visits
    $sql$, visits) INTO lack;
    IF lack IS NOT NULL THEN
        RAISE no_data_found USING
            MESSAGE = format('%s has %s', source, lack),
            HINT = 'Training needs visits of three or more requests by browsers and by bots, from at least two '
                   'addresses each. Give labels of your own, or score this log with a model trained on another.';
    END IF;
END
$$;

-- A work table of the visits to learn from: of each address, at most three long visits and one short one.
-- A quarter of the addresses is held out, evenly among those with and without long visits by bots or browsers.
-- Where browsers send referrers, one that reads 15 pages with none and with no assets is `doubtful`:
-- to learn from it would teach that scrapers are people.
CREATE OR REPLACE FUNCTION spoor._bot_sample(visits regclass, seed bigint)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    SELECT spoor._work_table(format($sql$
        WITH labelled AS MATERIALIZED (
            SELECT session, hashtextextended(ip COLLATE "C", %2$s) AS address, requests >= 3 AS long,
                   coalesce(label, claimed) AS class, label IS NULL AS unchecked
            FROM %1$s WHERE coalesce(label, claimed) IS NOT NULL
        ), turns AS MATERIALIZED (
            SELECT *, row_number() OVER (
                PARTITION BY address, long ORDER BY unchecked, hashtextextended(session::text, %2$s)) AS turn
            FROM labelled
        ), addresses AS (
            SELECT address, row_number() OVER (
                PARTITION BY bool_or(class <> 'human') FILTER (WHERE long) ORDER BY address) AS rank,
                count(*) OVER () AS addresses, bool_and(unchecked) AS unchecked
            FROM turns WHERE turn <= 3 GROUP BY address
        )
        SELECT visits.*, class, CASE class WHEN 'human' THEN 'human' ELSE 'bot' END AS side, rank %% 4 = 2 AS held_out,
               class = 'human' AND label IS NULL AND round(variety * requests) >= 15
                   AND actor_unreferred = 1 AND actor_images = 0 AND has_code = 0
                   AND avg(unreferred) FILTER (WHERE class = 'human' AND long) OVER () < 0.5 AS doubtful
        FROM %1$s AS visits JOIN turns USING (session) JOIN addresses USING (address)
        WHERE turn <= CASE WHEN long THEN 3 ELSE 1 END
          AND (rank <= 1000 OR NOT addresses.unchecked OR abs(address %% addresses) < 20000)
    $sql$, visits, seed))
$$;

-- Adds the embeddings and the n-grams to a draft. A page that few addresses ask for is the event ''.
CREATE OR REPLACE FUNCTION spoor._fit_bot_sequences(version_id bigint, requests regclass, sample regclass, seed bigint)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
DECLARE
    opening regclass := spoor._work_table(format($sql$
        WITH opening AS MATERIALIZED (%s)
        SELECT id, session, label, CASE WHEN common THEN event ELSE '' END AS event
        FROM opening
        JOIN (SELECT event, count(DISTINCT hashtext(ip)) >= 4 AS common FROM opening GROUP BY event) AS pages
            USING (event)
    $sql$, spoor._opening_requests(
        requests, format('SELECT session, ip, side AS label FROM %s WHERE NOT (held_out OR doubtful)', sample))));
    settings jsonb := jsonb_build_object('seed', seed) || '{"role": "embeddings", "id": "id", "session": "session",
        "event": "event", "dimensions": 8, "window_size": 5, "min_count": 1, "negatives": 5, "epochs": 5,
        "threads": 1}';
BEGIN
    PERFORM spoor._fill_embeddings(
        spoor._draft_version('embeddings', opening, settings, '{}', version_id), opening, settings);
    EXECUTE format($sql$DELETE FROM %s WHERE label <> 'human'$sql$, opening);
    settings := '{"role": "order", "id": "id", "actor": "session", "event": "event"}';
    PERFORM spoor._fill_ngrams(spoor._draft_version('ngrams', opening, settings, model, version_id),
                               opening, settings, model, spoor._session_engine('auto', opening, 'entropy'))
    FROM CAST('{"order": 2, "smoothing": "witten_bell"}' AS jsonb) AS model;
    PERFORM spoor._drop_tables(opening);
END
$$;

-- Adds both classifiers to a draft, in place of any that it has, from the visits that pass `chosen`.
-- Many broad clusters follow the many ways of being a bot; a floor on their variance keeps them smooth.
CREATE OR REPLACE FUNCTION spoor._fit_bot_classifiers(
    version_id bigint, described regclass, chosen text, settings jsonb
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    visits regclass := spoor._work_table(format('SELECT * FROM %s WHERE %s AND NOT doubtful', described, chosen));
    shared jsonb := jsonb_build_object(
        'id', 'session', 'transform', 'none', 'max_iterations', 15, 'seed', settings -> 'seed',
        'features', spoor._bot_features(ARRAY(SELECT jsonb_array_elements_text(settings -> 'features'))));
    k integer;
BEGIN
    DELETE FROM spoor._model_versions WHERE part_of = version_id AND kind = 'bkm';
    PERFORM spoor._bkm_draft(
        visits, shared || '{"role": "kinds", "label": "class", "k": 1, "variance_floor": 0.25, "shrinkage": 0.3}',
        version_id);
    EXECUTE format('DELETE FROM %s WHERE requests < 3', visits);
    EXECUTE format('SELECT least(count(*) / 20 + 1, 64) FROM %s', visits) INTO k;
    PERFORM spoor._bkm_draft(
        visits, shared || jsonb_build_object('k', k)
                || '{"role": "detector", "label": "side", "variance_floor": 0.7, "shrinkage": 0.05}', version_id);
    PERFORM spoor._drop_tables(visits);
END
$$;

-- How a model fitted without the held-out addresses does on their visitors.
CREATE OR REPLACE FUNCTION spoor._validate_bots(version_id bigint, described regclass, settings jsonb)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    held_out regclass := spoor._work_table(format('SELECT * FROM %s WHERE held_out AND requests >= 3', described));
    classified regclass;
    found jsonb;
BEGIN
    PERFORM spoor._fit_bot_classifiers(version_id, described, 'NOT held_out', settings);
    classified := spoor._classified_visits(version_id, held_out);
    EXECUTE format($sql$
        WITH visitors AS (
            SELECT side = 'bot' AS is_bot, avg(probability) AS p FROM %s GROUP BY actor, side
        ), ranked AS (
            SELECT *, rank() OVER (ORDER BY p) + (count(*) OVER (PARTITION BY p) - 1) / 2.0 AS place FROM visitors
        ), totals AS (
            SELECT count(*) FILTER (WHERE is_bot) AS bots, count(*) FILTER (WHERE NOT is_bot) AS browsers,
                   sum(place) FILTER (WHERE is_bot) AS places,
                   avg((p >= 0.5)::integer) FILTER (WHERE is_bot) AS caught,
                   avg((p >= 0.5)::integer) FILTER (WHERE NOT is_bot) AS alarms
            FROM ranked
        )
        SELECT jsonb_build_object(
            'held_out_bots', bots, 'held_out_browsers', browsers, 'detection_rate', round(caught, 4),
            'false_alarm_rate', round(alarms, 4),
            'auc', round((places - bots * (bots + 1) / 2) / nullif(bots * browsers, 0), 4))
        FROM totals
    $sql$, classified) INTO found;
    PERFORM spoor._drop_tables(held_out, classified);
    RETURN found;
END
$$;

-- The surprisal that one browser visit in twenty exceeds, and the share that shows each sign.
CREATE OR REPLACE FUNCTION spoor._browser_habits(described regclass)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    habits jsonb;
BEGIN
    EXECUTE format($sql$
        WITH browsers AS (SELECT * FROM %s WHERE side = 'human' AND requests >= 3)
        SELECT jsonb_build_object('unusual', unusual, 'signs', jsonb_build_object(%s))
        FROM browsers, (SELECT percentile_disc(0.95) WITHIN GROUP (ORDER BY surprisal) FROM browsers) AS top (unusual)
        GROUP BY unusual
    $sql$, described,
    (SELECT string_agg(format('%L, round(avg((%s)::integer), 4)', sign, test), ', ') FROM spoor._bot_signs()))
    INTO habits;
    RETURN habits;
END
$$;

CREATE OR REPLACE FUNCTION spoor._train_bots(
    model text, source regclass, sessions regclass, settings jsonb, target text, replace boolean, min_requests integer
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    seed bigint := settings ->> 'seed';
    requests regclass;
    visits regclass;
    sample regclass;
    described regclass;
    draft bigint;
    summary jsonb;
BEGIN
    PERFORM spoor._check_model_name(model, 'bots'), spoor._require_python('training a bot model'),
            spoor._require(seed IS NOT NULL, 'seed must not be NULL'),
            spoor._bot_features(ARRAY(SELECT jsonb_array_elements_text(nullif(settings -> 'features', 'null'))));
    requests := spoor._bot_requests(source, sessions, settings ->> 'labels');
    visits := spoor._bot_visits(source, requests);
    PERFORM spoor._check_bot_labels(source, visits), spoor._progress('learning the paths of visits');
    sample := spoor._bot_sample(visits, seed);
    draft := spoor._draft_version('bots', source, settings);
    PERFORM spoor._fit_bot_sequences(draft, requests, sample, seed);
    described := spoor._described_visits(draft, requests, sample);

    PERFORM spoor._progress('learning to tell bots from browsers');
    EXECUTE format($sql$
        SELECT jsonb_build_object(
            'visits', (SELECT count(*) FROM %s), 'learnt_from', count(*), 'addresses', count(DISTINCT ip),
            'unusable', (SELECT count(*) FROM %s) - (SELECT count(*) FROM %s), 'kinds', array_agg(DISTINCT class))
        FROM %s
    $sql$, visits, source, requests, sample) INTO summary;
    summary := summary || spoor._validate_bots(draft, described, settings);
    PERFORM spoor._fit_bot_classifiers(draft, described, 'TRUE', settings);
    UPDATE spoor._model_versions SET parameters = spoor._browser_habits(described) WHERE id = draft;

    IF target IS NOT NULL THEN
        PERFORM spoor._progress('scoring the visits');
        PERFORM spoor._write_bot_scores(draft, requests, visits, target, replace, min_requests);
    END IF;
    PERFORM spoor._drop_tables(requests, visits, sample, described);
    RETURN summary || jsonb_build_object('version', spoor._publish_version(draft, model, summary));
END
$$;

CREATE OR REPLACE FUNCTION spoor.train_bots(
    model text,
    source regclass,
    labels text DEFAULT NULL,
    features text[] DEFAULT '{behaviour, order, embeddings}',
    sessions regclass DEFAULT NULL,
    output text DEFAULT NULL,
    replace boolean DEFAULT FALSE,
    min_requests integer DEFAULT 1,
    seed bigint DEFAULT 0
)
RETURNS SETOF spoor.bot_summary
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM pg_catalog.jsonb_populate_record(NULL::spoor.bot_summary, spoor._train_bots(
        model, source, sessions,
        pg_catalog.jsonb_build_object('labels', labels, 'features', features, 'seed', seed),
        CASE WHEN output IS NOT NULL THEN spoor._output_table(output, pg_catalog.current_schema(), replace, source) END,
        replace, min_requests
    ))
$$;
COMMENT ON FUNCTION spoor.train_bots IS
'Learns to tell bots from browsers by behaviour, from an access log as spoor load stores it. Labels come
from user agents, or from the column labels where that is not NULL: human, or any kind of bot. The AUC
and the rates are for the visitors of a held-out quarter of the addresses. With output, it also scores
the source as score_bots would. Needs PL/Python.';
