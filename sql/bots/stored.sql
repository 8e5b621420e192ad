-- Reading a bot model. A role can write its own model rows, so they are checked before they are used.

-- One of a model's parts: embeddings, order, or a classifier, which may use only `features`.
CREATE OR REPLACE FUNCTION spoor._bot_part(version_id bigint, role text, features text[] DEFAULT NULL)
RETURNS spoor._model_versions
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    part spoor._model_versions;
    bkm spoor._bkm;
BEGIN
    SELECT * INTO part FROM spoor._model_versions WHERE part_of = version_id AND settings ->> 'role' = role;
    IF NOT FOUND THEN
        PERFORM spoor._damaged_model(format('it has no %s part', role));
    ELSIF role = 'order' THEN
        part := spoor._whole_stream_model(part);
        PERFORM spoor._damaged_model('its order part reads other columns')
        WHERE NOT part.settings @> '{"id": "id", "actor": "session", "event": "event"}';
    ELSIF role <> 'embeddings' THEN
        bkm := spoor._bkm_parsed(part.parameters);
        PERFORM spoor._damaged_model(format('its %s part has other features or classes', role))
        WHERE bkm.is_array OR NOT bkm.features <@ features
           OR 'human' <> ALL(spoor._bkm_labels(bkm)) OR 'human' = ALL(spoor._bkm_labels(bkm));
    END IF;
    RETURN part;
END
$$;

CREATE OR REPLACE FUNCTION spoor._bot_parameters(version_id bigint)
RETURNS spoor._bot_model
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parameters jsonb := (SELECT v.parameters FROM spoor._model_versions v WHERE id = version_id);
BEGIN
    IF (parameters @@ 'strict $.slope >= 0 && $.slope < 1e6 && $.intercept.abs() < 1e6 && $.prior.abs() < 100
        && !exists($.signs.* ? (@.type() != "number" || @ < 0 || @ > 1))') IS NOT TRUE THEN
        PERFORM spoor._damaged_model('its calibration is malformed');
    END IF;
    RETURN jsonb_populate_record(NULL::spoor._bot_model, parameters);
END
$$;

-- A query of (key, bot, human, bot_kind) for the rows of `described`: a classifier's probabilities of any kind of
-- bot and of a person, and the likeliest kind. Each is summed by itself, since either may be tiny.
CREATE OR REPLACE FUNCTION spoor._bot_predictions(version_id bigint, role text, described regclass, key text)
RETURNS text
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
    SELECT spoor._fill($sql$
        SELECT id AS key, {sum} AS bot, probabilities[{human}] AS human,
               ({kinds}::text[])[array_position(ARRAY[{each}], greatest({each}))] AS bot_kind
        FROM ({predicted} OFFSET 0) AS predicted
    $sql$, 'sum', array_to_string(bots, ' + '), 'each', array_to_string(bots, ', '),
    'human', array_position(labels, 'human')::text, 'kinds', quote_literal(array_remove(labels, 'human')),
    'predicted', spoor._bkm_prediction_query(bkm, described, key))
    FROM spoor._bkm_parsed((spoor._bot_part(version_id, role, spoor._column_names(described))).parameters) AS bkm,
         spoor._bkm_labels(bkm) AS labels,
         LATERAL (SELECT array_agg(format('probabilities[%s]', n) ORDER BY n)
                  FROM generate_subscripts(labels, 1) AS n WHERE labels[n] <> 'human') AS places (bots)
$$;

-- A work table of (key, score, bot_kind). The score is the mean of the detectors', which depends less on where
-- their clusters happened to start than one does. With `fold`, it is that of the detector that never saw the fold.
-- Normal densities make log odds grow with the square of a distance, far too fast, so a score is their asinh.
-- Visitors with a request or two are much alike, so each distinct row is classified once.
CREATE OR REPLACE FUNCTION spoor._bot_scores(version_id bigint, described regclass, fold integer DEFAULT NULL)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    distinct_rows regclass := spoor._work_table(spoor._fill(
        'SELECT min(key) AS key, array_agg(key) AS keys, {features} FROM {described} GROUP BY {features}',
        'features', array_to_string(spoor._bot_features('{behaviour, order, embeddings}'), ', '),
        'described', described::text));
    votes text := (
        SELECT string_agg(spoor._bot_predictions(version_id, 'detector ' || n, distinct_rows, 'key'), ' UNION ALL ')
        FROM generate_series(coalesce(fold, 0), coalesce(fold, 2)) AS n);
BEGIN
    RETURN spoor._work_table(spoor._fill($sql$
        SELECT unnest(keys) AS key, score, bot_kind
        FROM {rows} LEFT JOIN ({kinds}) AS kinds USING (key)
        JOIN (SELECT key, avg(asinh(ln(bot + 1e-300) - ln(human + 1e-300))) AS score
              FROM ({votes}) AS votes GROUP BY key) AS means USING (key)
    $sql$, 'rows', distinct_rows::text, 'votes', votes,
    'kinds', CASE WHEN fold IS NULL THEN spoor._bot_predictions(version_id, 'kinds', distinct_rows, 'key')
                  ELSE 'SELECT 0 AS key, NULL::text AS bot_kind LIMIT 0' END));
END
$$;
