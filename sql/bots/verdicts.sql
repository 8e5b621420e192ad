-- Putting the evidence and the model together, for each visitor. None of this needs PL/Python.

-- Plain facts that can explain a model's verdict. Each test counts over all of a visitor's requests.
CREATE OR REPLACE FUNCTION spoor._bot_signs()
RETURNS TABLE (sign text, test text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    VALUES
    ('loads no images, styles or scripts', 'assets = 0'),
    ('asks for nothing but images, styles or scripts', 'assets = requests'),
    ('never sends a referrer', 'referred = 0'),
    ('mostly gets errors', 'errors > requests / 2.0'),
    ('mostly posts data', 'posts > requests / 2.0'),
    ('mostly reads feeds or sitemaps', 'feeds > requests / 2.0'),
    ('asks for the same few URLs again and again', 'urls <= 5 AND requests >= 4 * urls'),
    ('opens page after page within a second', 'assets = 0 AND requests >= 4 AND quick > requests / 2.0'),
    ('comes back more than 20 times', 'visits > 21')
$$;

-- An expression for the signs that a visitor shows and most people do not, rarest first.
CREATE OR REPLACE FUNCTION spoor._signs_expression(shares jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('array_remove(ARRAY[%s]::text[], NULL)', string_agg(format(
        'CASE WHEN %s THEN %L END', test, sign || CASE
            WHEN share < 0.01 THEN ' (under 1% of people do)'
            WHEN share IS NOT NULL THEN format(' (%s%% of people do)', round(100 * share)) ELSE '' END),
        ', ' ORDER BY share, sign))
    FROM spoor._bot_signs(), LATERAL (SELECT (shares ->> sign)::float8) AS people (share)
    WHERE shares IS NOT NULL AND (share < 0.5) IS NOT FALSE
$$;

-- A work table of the visitors with their verdicts. `scores` is from _bot_scores, or NULL without a model.
--
-- The log odds of a bot are the model's plus the rules' weights. Without a model they start at -2, so that
-- a weak rule alone makes no suspect. A scanner that drives a browser looks like a person too, so nothing outweighs
-- strong evidence. Rules overlap with each other and with the model, so a large sum is damped.
-- The model knows people by their browsers' assets. So by itself it makes no suspect of an app, of the icons that
-- browsers fetch for their bookmarks, of one or two requests, or of a reader whose assets may come from a cache.
-- A clear person loads pages with their assets, since a bot can follow links too; where the log shows few of those,
-- any person has to do. A browser at a busy declared bot's address is often that bot's other half.
CREATE OR REPLACE FUNCTION spoor._bot_verdicts(log spoor._bot_log, scores regclass, model spoor._bot_model)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH weighed AS (
            SELECT visitors.*, learnt, bot_kind, spoor._bot_chance(6 * asinh((against + CASE
                WHEN is_strong THEN greatest(coalesce(learnt, -2) + support, -6) + greatest(excess, 0)
                ELSE coalesce(learnt, -2) + support + excess END) / 6)) AS probability
            FROM {visitors} AS visitors LEFT JOIN ({scores}) AS scores ON key = visitor OFFSET 0
        ), judged AS MATERIALIZED (
            SELECT *, side = 'undeclared' OR learnt IS NOT NULL OR probability >= 0.5 AS is_known, CASE
                WHEN label IS NOT NULL THEN CASE label WHEN 'human' THEN 'person' ELSE 'declared' END
                WHEN side = 'crawler' AND against > 0 AND probability >= 0.5 THEN 'suspect'
                WHEN side <> 'undeclared' THEN 'declared'
                WHEN malformed OR icons = requests AND against < 3 THEN 'unclear'
                WHEN is_app AND against < 3 AND probability >= 0.5 THEN 'unclear'
                WHEN probability >= 0.5 THEN CASE
                    WHEN against > 1 OR requests >= 3 AND site_has_assets AND linked_pages + icons < requests
                    THEN 'suspect' ELSE 'unclear' END
                WHEN embedded > 0 OR against + support < 0 THEN 'person'
                WHEN against = 0 AND (learnt IS NOT NULL OR NOT site_has_assets
                                      AND (linked_pages > 0 OR NOT site_has_referrers)) THEN 'person'
                ELSE 'unclear' END AS verdict
            FROM weighed
        ), groups AS (
            SELECT group_name, TRUE AS is_group FROM judged WHERE verdict = 'suspect'
            GROUP BY group_name HAVING count(*) >= 10
        ), busy_bots AS (
            SELECT DISTINCT ip, TRUE AS has_busy_bot FROM judged
            WHERE verdict = 'declared' AND requests >= 20 AND proxy IS NULL
        ), site AS (
            SELECT CASE WHEN avg((against + support <= -3)::integer) >= 0.2 THEN -3 ELSE 0 END AS clear_evidence
            FROM judged WHERE verdict = 'person' AND requests > 1
        )
        SELECT visitor, actor COLLATE "default", ip COLLATE "default", user_agent COLLATE "default", verdict,
               CASE WHEN is_known THEN probability END AS probability, spoor._bot_chance(learnt) AS behaviour,
               against + support AS evidence, rules,
               CASE WHEN probability >= 0.5 THEN coalesce(rule_kind, bot_kind, 'other bot')
                    WHEN is_known THEN 'human' END COLLATE "default" AS kind,
               CASE WHEN probability >= 0.5 THEN coalesce(
                   nullif(reasons || {signs}, '{}'), '{makes requests more like those of bots than of people}'
               ) END COLLATE "default" AS reasons,
               claimed COLLATE "default", name COLLATE "default", label COLLATE "default", verified,
               requests, visits, bytes, to_timestamp(first_seconds) AS started, to_timestamp(last_seconds) AS ended,
               CASE WHEN verdict = 'suspect' AND is_group THEN group_name END COLLATE "default" AS group_name,
               network, proxy, action, leaked COLLATE "default",
               verdict = 'person' AND requests > 1
                   AND (label IS NOT NULL OR against + support <= clear_evidence AND has_busy_bot IS NULL)
                   AS is_clear_person
        FROM site, judged LEFT JOIN {actions} USING (visitor) LEFT JOIN groups USING (group_name)
        LEFT JOIN busy_bots USING (ip)
    $sql$, 'visitors', log.visitors::text, 'actions', spoor._block_actions(log)::text,
    'signs', spoor._signs_expression(model.signs),
    'scores', CASE WHEN scores IS NULL THEN 'SELECT 0::bigint AS key, 0::float8 AS learnt, NULL AS bot_kind LIMIT 0'
                   ELSE format('SELECT key, %L::float8 * score + %L::float8 AS learnt, bot_kind FROM %s',
                               model.slope, model.intercept + model.prior, scores) END))
$$;

-- A work table of the visitors with their verdicts, by a model or, if that is NULL, by the evidence alone.
CREATE OR REPLACE FUNCTION spoor._judged_visitors(version_id bigint, log spoor._bot_log, min_requests integer)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET work_mem = '32MB'
AS $$
DECLARE
    model spoor._bot_model;
    described regclass;
    scores regclass;
BEGIN
    IF version_id IS NOT NULL THEN
        PERFORM spoor._progress('scoring the visitors');
        model := spoor._bot_parameters(version_id);
        described := spoor._described_visitors(version_id, log, spoor._bot_openings(log));
        IF min_requests > 1 THEN
            EXECUTE format('DELETE FROM %s USING %s WHERE key = visitor AND requests < $1', described, log.visitors)
            USING min_requests;
        END IF;
        scores := spoor._bot_scores(version_id, described);
    END IF;
    RETURN spoor._bot_verdicts(log, scores, model);
END
$$;

CREATE OR REPLACE FUNCTION spoor._write_visitors(judged regclass, target text, replace boolean)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._write_output(target, format('SELECT %s FROM %s',
        array_to_string(array_remove(spoor._column_names(judged), 'visitor'), ', '), judged), replace)
$$;

-- The model's label column, if this source has it too.
CREATE OR REPLACE FUNCTION spoor._model_labels(version spoor._model_versions, source regclass)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT name FROM unnest(spoor._column_names(source)) AS name WHERE name = version.settings ->> 'labels' $$;

CREATE OR REPLACE FUNCTION spoor._judge_visitors(
    source regclass, target text, model text, labels text, ranges regclass, skip_rules text[], replace boolean,
    OUT requests bigint, OUT unusable bigint, OUT visitors bigint, OUT people bigint, OUT declared bigint,
    OUT suspects bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := CASE WHEN model IS NOT NULL THEN spoor._current_version(model, 'bots') END;
    log spoor._bot_log;
    judged regclass;
BEGIN
    PERFORM spoor._require(NOT spoor._is_visit_model(version),
                           format('model %L is from version 0.1.0, and scores visits, not visitors', model),
                           'Train it again, or use spoor.score_bots.');
    labels := coalesce(labels, spoor._model_labels(version, source));
    log := spoor._gather_evidence(spoor._access_log(source, NULL, labels), labels, ranges, skip_rules);
    judged := spoor._judged_visitors(version.id, log, 1);
    PERFORM spoor._write_visitors(judged, target, replace);
    requests := spoor._count_rows(source);
    EXECUTE format($sql$
        SELECT $1 - coalesce(sum(requests), 0), count(*), count(*) FILTER (WHERE verdict = 'person'),
               count(*) FILTER (WHERE verdict = 'declared'), count(*) FILTER (WHERE verdict = 'suspect') FROM %s
    $sql$, judged) INTO unusable, visitors, people, declared, suspects USING requests;
END
$$;

CREATE OR REPLACE FUNCTION spoor.judge_visitors(
    source regclass, output text, model text DEFAULT NULL, labels text DEFAULT NULL, ranges regclass DEFAULT NULL,
    skip_rules text[] DEFAULT '{}', replace boolean DEFAULT FALSE
)
RETURNS TABLE (requests bigint, unusable bigint, visitors bigint, people bigint, declared bigint, suspects bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._judge_visitors(
        source, spoor._output_table(output, pg_catalog.current_schema(), replace, source, ranges), model, labels,
        ranges, skip_rules, replace)
$$;
COMMENT ON FUNCTION spoor.judge_visitors IS
'Writes a row for each visitor (actor) of an access log, with its verdict (person, declared, suspect or
unclear), its probability of being a bot, and the reasons. It goes by spoor.bot_rules, less those that
skip_rules names by name or test, and by a model of train_bots if one is given. ranges is a table
(name, network) of the addresses of crawlers, and of your own proxies under the name proxy.';
