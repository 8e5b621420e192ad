-- Reading a bot model. A role can write its own model rows, so they are checked before they are used.

-- One of a model's parts: embeddings, order, kinds or detector.
CREATE OR REPLACE FUNCTION spoor._bot_part(version_id bigint, role text)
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
        WHERE bkm.is_array OR NOT bkm.features <@ spoor._bot_features('{behaviour, order, embeddings}')
           OR 'human' <> ALL(spoor._bkm_labels(bkm)) OR 'human' = ALL(spoor._bkm_labels(bkm));
    END IF;
    RETURN part;
END
$$;

-- What _browser_habits found in training.
CREATE OR REPLACE FUNCTION spoor._stored_habits(version_id bigint)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    habits jsonb := (SELECT parameters FROM spoor._model_versions WHERE id = version_id);
BEGIN
    IF (habits @@ 'strict $.unusual >= 0 && $.unusual < 1e6 && !exists(
        $.signs.* ? (@.type() != "number" || @ < 0 || @ > 1))') IS NOT TRUE THEN
        PERFORM spoor._damaged_model('the habits of browsers are malformed');
    END IF;
    RETURN habits;
END
$$;
