-- The arguments of train_sessions and sessionize, checked and completed.

-- The arguments that differ from their defaults.
CREATE OR REPLACE FUNCTION spoor._given_settings(settings jsonb)
RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(jsonb_object_agg(key, value), '{}')
    FROM jsonb_each(settings)
    WHERE value <> coalesce('{
        "id": "id", "actor": "actor", "ts": "ts", "event": "event", "method": "auto",
        "words_in": "both", "ts_marks": "auto", "seed": 0
    }'::jsonb -> key, 'null')
$$;

CREATE OR REPLACE FUNCTION spoor._is_access_log(source regclass)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._column_names(source) @> '{ip, method, path, status, user_agent}' $$;

-- An option that belongs to one method selects it.
CREATE OR REPLACE FUNCTION spoor._implied_method(settings jsonb)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    method text := spoor._choice('method', settings ->> 'method', '{auto, hidden, entropy, timeout}');
    option text;
    owner text;
BEGIN
    FOR option, owner IN SELECT * FROM jsonb_each_text('{
        "level": "hidden", "timeout": "timeout", "smoothing": "entropy", "rule": "entropy",
        "threshold": "entropy", "expected_sessions": "entropy", "lookahead": "entropy", "development": "entropy"
    }') LOOP
        CONTINUE WHEN settings ->> option IS NULL;
        PERFORM spoor._require(method IN ('auto', owner),
            format('%s is an option of the %s method, not of %s', option, owner, method));
        method := owner;
    END LOOP;
    RETURN method;
END
$$;

CREATE OR REPLACE FUNCTION spoor._checked_settings(source regclass, settings jsonb)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    method text := spoor._implied_method(settings);
BEGIN
    PERFORM spoor._in_range(option, (settings ->> option)::float8, low, high)
    FROM (VALUES ('level', 1, 6), ('timeout', 0, 1e12), ('threshold', 0, 1e6), ('lookahead', 1, 100),
                 ('expected_sessions', 1, 1e15), ('key_literal', 1, 1e6),
                 ('ngram_order', CASE method WHEN 'entropy' THEN 1 ELSE 2 END, 8)) AS limits (option, low, high)
    WHERE settings ->> option IS NOT NULL;
    PERFORM spoor._choice('words_in', settings ->> 'words_in', '{splitting, training, both}'),
            spoor._choice('ts_marks', settings ->> 'ts_marks', '{auto, start, end}'),
            spoor._duration_unit(settings),
            spoor._require(settings ->> 'key_literal' IS NULL OR settings ->> 'key' IS NOT NULL,
                           'key_literal needs key, the column that holds the statements'),
            spoor._require(settings ->> 'level' IS NULL OR settings ->> 'labels' IS NULL,
                           'level cannot be combined with labels, which set the level themselves'),
            spoor._require(settings ->> 'threshold' IS NULL OR settings ->> 'expected_sessions' IS NULL,
                           'give threshold or expected_sessions, not both');

    PERFORM spoor._choice('rule', coalesce(settings ->> 'rule', 'relative'),
                          '{absolute, relative, forward_1, forward_n, mix_1, mix_2}'),
            spoor._check_smoothing(coalesce(settings ->> 'smoothing', 'witten_bell')),
            spoor._require((settings ->> 'rule' LIKE 'mix%' AND settings ->> 'ngram_order' = '1') IS NOT TRUE,
                           'the mix rules need an ngram_order of at least 2');
    IF settings ->> 'development' IS NOT NULL THEN
        PERFORM spoor._require(settings ->> 'labels' IS NOT NULL,
                               'development needs labels, the column with its true sessions');
        PERFORM spoor._stream_columns((settings ->> 'development')::oid, settings);
        settings := settings || jsonb_build_object('development_labels', settings -> 'labels');
        IF NOT settings ->> 'labels' = ANY(spoor._column_names(source)) THEN
            settings := settings || '{"labels": null}';
        END IF;
    END IF;

    IF method = 'timeout' THEN
        PERFORM spoor._require(settings ->> 'ts' IS NOT NULL, 'a timeout needs a ts column');
        IF settings ->> 'event' = 'event' AND NOT 'event' = ANY(spoor._column_names(source)) THEN
            settings := settings || '{"event": null}';
        END IF;
    ELSE
        PERFORM spoor._require(settings ->> 'event' IS NOT NULL,
            format('method %s needs an event column', method), 'Only a timeout can do without one.');
    END IF;
    IF coalesce(settings ->> 'ts', settings ->> 'labels', settings ->> 'start_words',
                settings ->> 'end_words', settings ->> 'key') IS NULL THEN
        PERFORM spoor._require(method <> 'hidden',
            'hidden boundaries cannot be learnt without times, labels, boundary words or a key',
            'Give one of those, or use method => ''entropy''.');
        method := 'entropy';
    END IF;
    PERFORM spoor._stream_columns(source, settings);
    RETURN settings || jsonb_build_object('method', method);
END
$$;

-- A model's settings, with the columns and the level that a caller asks for instead.
CREATE OR REPLACE FUNCTION spoor._with_overrides(version spoor._model_versions, settings jsonb)
RETURNS spoor._model_versions
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given jsonb := spoor._given_settings(settings);
    misplaced text := (SELECT min(key) FROM jsonb_object_keys(
        given - '{id, actor, ts, event, duration, key, level}'::text[]) AS key);
BEGIN
    version := spoor._whole_stream_model(version);
    PERFORM spoor._require(misplaced IS NULL,
        format('%s is an option for training, and model %L is already trained', misplaced, version.model),
        'Leave out the model, or pass the option to spoor.train_sessions.');
    IF given ? 'level' THEN
        PERFORM spoor._require(
            (given ->> 'level')::integer BETWEEN 1 AND jsonb_array_length(version.parameters -> 'levels'),
            format('model %L has no level %s', version.model, given ->> 'level'),
            'Train it with that level.');
        version.parameters := version.parameters || jsonb_build_object('level', given -> 'level');
    END IF;
    version.settings := version.settings || given || '{"labels": null}';
    PERFORM spoor._require(
        version.settings ->> CASE version.parameters ->> 'method' WHEN 'timeout' THEN 'ts' ELSE 'event' END IS NOT NULL,
        format('model %L cannot do without the column that it was trained on', version.model));
    RETURN version;
END
$$;
