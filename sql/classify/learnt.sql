-- Records in a draft which rows of the source it has learnt from, for update jobs, and returns the draft.
-- `earlier` is the version that an update adds to.
CREATE OR REPLACE FUNCTION spoor._bkm_with_learnt_rows(draft bigint, source regclass, earlier bigint DEFAULT NULL)
RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._note_learnt_rows(
        draft, _bkm_with_learnt_rows.source,
        format('%s IS NOT NULL', spoor._bkm_teaching(_bkm_with_learnt_rows.source, spoor._bkm_parsed(v.parameters)) ->> 'label'),
        (v.summary ->> 'rows')::bigint - coalesce((old.summary ->> 'rows')::bigint, 0), earlier)
    FROM spoor._model_versions v LEFT JOIN spoor._model_versions old ON old.id = earlier
    WHERE v.id = draft;
    SELECT draft;
$$;
