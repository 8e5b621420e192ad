-- A role can write its own model rows, so a session or n-gram model is checked before it is used.
CREATE OR REPLACE FUNCTION spoor._whole_stream_model(version spoor._model_versions)
RETURNS spoor._model_versions
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    has_ngrams CONSTANT text := '@.order >= 1 && @.order <= 8 && @.order == @.order.floor()';
    -- A model of tasks holds one of requests, and a model of tags one for the untagged statements.
    requests jsonb := CASE version.parameters ->> 'method'
        WHEN 'tasks' THEN version.parameters -> 'requests' ELSE version.parameters END;
    parameters jsonb := CASE requests ->> 'method' WHEN 'tag' THEN requests -> 'untagged' ELSE requests END;
    shape text := CASE CASE version.kind WHEN 'ngrams' THEN 'ngrams' ELSE parameters ->> 'method' END
        WHEN 'ngrams' THEN has_ngrams
        WHEN 'linked' THEN '@.links.type() == "object"'   -- The kernel checks the rest.
        WHEN 'timeout' THEN '@.timeout >= 0'
        WHEN 'entropy' THEN has_ngrams || ' && @.threshold.type() == "number" && @.rule.type() == "string"'
                                          ' && @.lookahead >= 0 && @.lookahead <= 100'
        WHEN 'hidden' THEN format('@.level >= 1 && @.level <= @.levels.size() && @.levels[@.level - 1].order > 0'
            ' && !exists(@.levels[*] ? (!(%1$s) || (%1$s) is unknown))',
            has_ngrams || ' && @.vocabulary > 0 && @.go.size() == @.windows.size() && @.cut.size() == @.go.size()'
            ' && @.edges.size() > 0 && @.inside.size() == @.across.size() && @.pauses.size() >= 0'
            ' && !exists(@.*.**{1 to last} ? (@.type() != "number"))')
    END;
BEGIN
    IF jsonb_path_exists(parameters, ('strict $ ? (' || shape || ')')::jsonpath) IS NOT TRUE
       OR jsonb_typeof(parameters -> 'slope') NOT IN ('number', 'null') THEN
        PERFORM spoor._damaged_model('its parameters are malformed');
    END IF;
    RETURN version;
END
$$;
