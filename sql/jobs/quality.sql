-- How good a model of each kind is on some rows.

-- Two cases are added on either side, since a share of 0 or 1 among few is far from certain.
CREATE OR REPLACE FUNCTION spoor._variance_of_share(share double precision, cases double precision)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (share * cases + 2) * ((1 - share) * cases + 2) / (cases + 4) ^ 3 $$;

-- Whether a score is two standard errors above chance. Few cases could never show that, so a lead of 0.2 will do.
CREATE OR REPLACE FUNCTION spoor._beats_chance(lead double precision, variance double precision)
RETURNS boolean
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT lead > least(2 * sqrt(variance), 0.2) $$;

-- `query` gives a share and the number of cases behind it. `chance` is the share that guessing gets.
CREATE OR REPLACE FUNCTION spoor._share(measure text, query text, chance double precision DEFAULT NULL)
RETURNS spoor._quality
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    share float8;
    cases float8;
BEGIN
    EXECUTE query INTO share, cases;
    RETURN (measure, share, spoor._variance_of_share(share, cases),
            spoor._beats_chance(share - chance, spoor._variance_of_share(chance, cases)))::spoor._quality;
END
$$;

-- The events of the rows to measure on, by the columns that `settings` name.
CREATE OR REPLACE FUNCTION spoor._held_events(held regclass, sessions regclass, settings jsonb)
RETURNS spoor._event_source
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._find_events(held, id, actor, ts, event, duration, sessions, '{}', duration_unit, ts_marks)
    FROM jsonb_to_record('{"id": "", "actor": "", "ts": "", "event": ""}' || settings)
         AS named (id text, actor text, ts text, event text, duration text, duration_unit text, ts_marks text)
$$;

-- Without labels: real boundaries show both in the pauses and in the order of events. This is the
-- smaller of the shares of their variance that each explains, adjusted for its number of groups.
CREATE OR REPLACE FUNCTION spoor._clarity_query(events spoor._event_source)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        WITH steps AS (
            SELECT (session <> lag(session) OVER stream)::integer AS starts, event, lag(event) OVER stream AS earlier,
                   round(2 * ln(greatest(seconds - lag(seconds) OVER stream - %s, 0) + 1e-6)) AS pause
            FROM (%s) AS placed WINDOW stream AS (PARTITION BY actor ORDER BY seconds, own_id)
        ), groups AS (
            SELECT grouping(pause) = 0 AS is_pause, count(*) AS size, var_pop(starts) AS spread
            FROM steps WHERE starts IS NOT NULL GROUP BY GROUPING SETS ((pause), (earlier, event))
        ), explained (share) AS (
            SELECT 1 - sum(size * spread) / nullif(sum(size - 1), 0) / (SELECT nullif(var_samp(starts), 0) FROM steps)
            FROM groups WHERE CASE WHEN is_pause THEN %L::boolean ELSE %L END GROUP BY is_pause
        )
        SELECT CASE WHEN count(starts) > 0 THEN greatest((SELECT min(share) FROM explained), 0) END,
               least(sum(starts), count(starts) - sum(starts))
        FROM steps
    $sql$, CASE events.ts_marks WHEN 'start' THEN 'lag(duration) OVER stream' ELSE 'duration' END,
    spoor._events_query(events), events.ts IS NOT NULL, events.event IS NOT NULL)
$$;

CREATE OR REPLACE FUNCTION spoor._quality_of_sessions(model text, held regclass, settings jsonb, scratch text)
RETURNS spoor._quality
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    events spoor._event_source;
    quality spoor._quality;
BEGIN
    PERFORM spoor.sessionize(held, scratch, model);
    events := spoor._held_events(held, scratch::regclass, settings);
    IF settings ->> 'labels' = ANY(spoor._column_names(held)) THEN
        quality := spoor._share('session F', format(
            'SELECT session_f, true_sessions FROM spoor.evaluate_sessions(%L, %L, %L, %L, %L, %L)',
            held, scratch, settings ->> 'labels', events.id, events.actor, events.ts));
    END IF;
    IF quality.value IS NULL THEN
        quality := spoor._share('boundary clarity', spoor._clarity_query(events));
    END IF;
    RETURN quality;
END
$$;

CREATE OR REPLACE FUNCTION spoor._quality_of_ngrams(model text, held regclass, settings jsonb, scratch text)
RETURNS spoor._quality
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    quality spoor._quality;
BEGIN
    PERFORM spoor.surprisals(model, held, scratch, sessions => (settings ->> 'sessions')::regclass);
    EXECUTE format($sql$
        SELECT '1 / perplexity', 2 ^ -avg(surprisal),
               (ln(2) * 2 ^ -avg(surprisal)) ^ 2 * var_samp(surprisal) / count(surprisal), NULL
        FROM %s
    $sql$, scratch) INTO quality;
    RETURN quality;
END
$$;

-- Plain accuracy would not notice that a rare class is lost, so each class counts alike, by its recall. Without
-- balanced priors a good model may never name a rare class, so there its AUC counts too.
CREATE OR REPLACE FUNCTION spoor._quality_of_bkm(model text, held regclass, settings jsonb, scratch text)
RETURNS spoor._quality
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH classes AS (
        SELECT *, sum(rows) OVER () AS total FROM spoor.accuracy(model, held) WHERE label IS NOT NULL
    )
    SELECT CASE WHEN settings @> '{"balanced": true}' THEN 'balanced accuracy' ELSE 'balanced accuracy and AUC' END,
           avg(share), sum(spoor._variance_of_share(share, rows)) / count(*) ^ 2,
           -- The variance of AUC under guessing, as in the Mann-Whitney test.
           (SELECT spoor._beats_chance(avg(auc) - 0.5, avg((total + 1) / (12 * rows * (total - rows)))::float8)
            FROM classes WHERE auc IS NOT NULL)
    FROM classes, unnest(ARRAY[recall, CASE WHEN NOT settings @> '{"balanced": true}' THEN auc END]) AS share
    WHERE share IS NOT NULL
$$;

-- How often an event is closer to the next one in its session than to one drawn from anywhere.
-- An event without a vector scores as a toss of a coin.
CREATE OR REPLACE FUNCTION spoor._quality_of_embeddings(model text, held regclass, settings jsonb, scratch text)
RETURNS spoor._quality
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._share('neighbour ranking', spoor._fill($sql$
        WITH events AS (
            SELECT event, lead(event) OVER (PARTITION BY session ORDER BY seconds, own_id) AS next,
                   hashtextextended(own_id::text, 0) AS draw
            FROM ({events}) AS placed WHERE session IS NOT NULL
        ), triples AS (
            SELECT event, next, lead(event) OVER (ORDER BY draw) AS other FROM events ORDER BY draw LIMIT 3000
        ), margins (margin) AS (
            SELECT (SELECT sum(a::float8 * b) / nullif(|/ sum(b ^ 2), 0)
                           - sum(a::float8 * c) / nullif(|/ sum(c ^ 2), 0)
                    FROM unnest(spoor.embedding({model}, event), spoor.embedding({model}, next),
                                spoor.embedding({model}, other)) AS vectors (a, b, c))
            FROM triples WHERE next <> event AND other NOT IN (event, next)
        )
        SELECT avg(coalesce(sign(margin), 0) + 1) / 2, count(*) FROM margins
    $sql$, 'events', spoor._events_query(events, CASE WHEN events.sessions IS NULL THEN ARRAY[
        spoor._group_expression(held, coalesce(nullif(settings ->> 'session', ''), 'session')) || ' AS session'] END
    ), 'model', quote_literal(model)), chance => 0.5)
    FROM spoor._held_events(held, (settings ->> 'sessions')::regclass, CASE
        WHEN settings ->> 'sessions' IS NULL THEN settings || '{"actor": null}' ELSE settings END) AS events
$$;

-- The mean of the shares of bots' and of people's visits that the model tells right. Its cases are the
-- addresses of the rarer side, since one visitor's visits are much alike. A model of 0.1.0 writes neither
-- behaviour nor evidence, and goes by the user agents.
CREATE OR REPLACE FUNCTION spoor._quality_of_bots(model text, held regclass, settings jsonb, scratch text)
RETURNS spoor._quality
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor.score_bots(model, held, scratch);
    SELECT spoor._share('balanced accuracy', format($sql$
        WITH sides AS (
            SELECT avg(((chance >= 0.5) = is_bot)::integer) AS recall, count(DISTINCT ip) AS addresses
            FROM %s AS visit, jsonb_to_record(to_jsonb(visit)) AS found (behaviour float8, evidence float8),
                 LATERAL (SELECT coalesce(found.behaviour, probability), CASE
                     WHEN label IS NOT NULL OR claimed <> 'human' OR found.evidence IS NULL
                     THEN coalesce(label, claimed) <> 'human'
                     WHEN found.evidence >= 3 THEN TRUE WHEN found.evidence < 0 THEN FALSE
                 END) AS truth (chance, is_bot)
            WHERE is_bot IS NOT NULL GROUP BY is_bot
        )
        SELECT avg(recall), count(*) * min(addresses) FROM sides
    $sql$, scratch), chance => 0.5);
$$;

-- How far real and generated baskets agree in their shares of items, and of pairs of the 30 commonest.
CREATE OR REPLACE FUNCTION spoor._quality_of_baskets(model text, held regclass, settings jsonb, scratch text)
RETURNS spoor._quality
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    work regclass := spoor._session_baskets(
        held, (settings ->> 'sessions')::regclass, NULL, settings ->> 'item', settings ->> 'id', settings ->> 'actor',
        coalesce(settings ->> 'ts', ''), settings ->> 'event');
BEGIN
    IF work IS NOT NULL THEN
        SELECT work, '{"basket": "basket", "item": "item"}' INTO held, settings;
    END IF;
    RETURN spoor._share('overlap', spoor._fill($sql$
        WITH bought (is_real, basket, item) AS (
            SELECT TRUE, {basket}, {item} FROM {held} WHERE {basket} IS NOT NULL AND {item} IS NOT NULL
            UNION SELECT FALSE, basket::text, item FROM spoor.generate_baskets({model}, 5000)
        ), common AS (
            SELECT * FROM bought
            WHERE item IN (SELECT item FROM bought WHERE is_real GROUP BY item ORDER BY count(*) DESC, item LIMIT 30)
        ), sets (is_real, item, other) AS (
            SELECT is_real, item, NULL FROM bought
            UNION ALL SELECT is_real, a.item, b.item FROM common a JOIN common b USING (is_real, basket)
            WHERE a.item < b.item
        ), shares AS (
            SELECT item, other, count(*) / sum(count(*)) OVER (PARTITION BY is_real, other IS NULL) AS share
            FROM sets GROUP BY is_real, item, other
        ), shared AS (
            SELECT other, CASE count(*) WHEN 2 THEN min(share) ELSE 0 END AS share FROM shares GROUP BY item, other
        )
        SELECT sum(share) / count(DISTINCT other IS NULL), (SELECT count(DISTINCT basket) FROM bought WHERE is_real)
        FROM shared
    $sql$, 'held', held::text, 'basket', spoor._text_expression(held, settings ->> 'basket'),
    'item', spoor._text_expression(held, settings ->> 'item'), 'model', quote_literal(model)));
END
$$;

-- `settings` name the columns, and are the same for the versions that are compared.
CREATE OR REPLACE FUNCTION spoor._measure_quality(model text, held regclass, settings jsonb)
RETURNS spoor._quality
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._locked_version(model);
    measure regproc := (SELECT k.quality FROM spoor._model_kinds() k WHERE k.name = version.kind);
    scratch text := spoor._draft_table();
    quality spoor._quality;
BEGIN
    IF spoor._count_rows(held) = 0 THEN
        RETURN quality;
    END IF;
    EXECUTE format('SELECT * FROM %s($1, $2, $3, $4)', measure) INTO quality
    USING version.model, held, version.settings || settings, scratch;
    PERFORM spoor._drop_tables(to_regclass(scratch));
    RETURN quality;
END
$$;

-- A model that is damaged, or whose columns are gone, must not stand in the way of its successor.
CREATE OR REPLACE FUNCTION spoor._quality_if_usable(model text, held regclass, settings jsonb)
RETURNS spoor._quality
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN spoor._measure_quality(model, held, settings);
EXCEPTION WHEN data_corrupted OR data_exception OR undefined_column OR datatype_mismatch THEN
    RAISE WARNING 'the current version of model % cannot be measured: %', quote_literal(model), SQLERRM;
    RETURN NULL;
END
$$;
