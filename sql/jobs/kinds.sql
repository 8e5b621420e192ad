-- What jobs need to know of each kind of model. quality.sql, updates.sql and drift.sql have the functions.

DROP TYPE IF EXISTS spoor._model_kind CASCADE;
CREATE TYPE spoor._model_kind AS (
    name text,
    -- The public functions that train a model, add rows to one, and write an output.
    trains text,
    updates text,
    applies text ARRAY,
    -- Training needs PL/Python if its arguments contain one of these objects.
    needs_python jsonb,
    -- The arguments that name the columns which may order rows by age, best first.
    ordered_by text ARRAY,
    -- A function (source, settings) that gives the condition on the rows that a model can learn from.
    usable_rows regproc,
    -- A function (model, held, settings, scratch) that gives a spoor._quality.
    quality regproc
);

CREATE OR REPLACE FUNCTION spoor._model_kinds()
RETURNS SETOF spoor._model_kind
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    VALUES
    ('sessions', 'train_sessions', NULL, '{sessionize, update_sessions}'::text[], '[{"method": "linked"}]'::jsonb,
     '{id, ts}'::text[], 'spoor._usable_events'::regproc, 'spoor._quality_of_sessions'::regproc),
    ('ngrams', 'train_ngrams', 'update_ngrams', '{surprisals}', '[]',
     '{id, ts}', 'spoor._usable_events', 'spoor._quality_of_ngrams'),
    ('bkm', 'train_bkm', 'update_bkm', '{predict}', '[]',
     '{id, ts}', 'spoor._labelled_rows', 'spoor._quality_of_bkm'),
    ('embeddings', 'train_embeddings', 'update_embeddings', '{}', '[{}]',
     '{id, ts}', NULL, 'spoor._quality_of_embeddings'),
    ('bots', 'train_bots', NULL, '{score_bots, judge_visitors, update_blocklist}', '[{}]',
     '{id, ts}', NULL, 'spoor._quality_of_bots'),
    ('baskets', 'train_baskets', NULL, '{}', '[{}]',
     '{basket, ts, id}', NULL, 'spoor._quality_of_baskets'),
    ('events', 'train_events', NULL, '{}', '[{}]',
     '{id, ts}', 'spoor._usable_events', 'spoor._quality_of_events')
$$;

-- How a job runs an update. One that is exact gives what training on all the rows would, so a fall in its
-- quality only shows that the events have become more varied.
CREATE OR REPLACE FUNCTION spoor._updater(
    action text, OUT offered_rows regproc, OUT adds_rows regproc, OUT is_exact boolean
)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT offered_rows::regproc, adds_rows::regproc, is_exact FROM (VALUES
        ('update_ngrams', 'spoor._offered_to_ngrams', 'spoor._add_to_ngrams', TRUE),
        ('update_bkm', 'spoor._offered_to_bkm', 'spoor._add_to_bkm', FALSE),
        ('update_embeddings', 'spoor._offered_to_embeddings', 'spoor._add_to_embeddings', FALSE)
    ) AS updaters (name, offered_rows, adds_rows, is_exact) WHERE name = action
$$;

-- The function (version, source, sessions) that gives a kind's spoor._shift[], if it has one.
CREATE OR REPLACE FUNCTION spoor._drift_function(kind text)
RETURNS regproc
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT shifts::regproc FROM (VALUES
        ('bkm', 'spoor._shifts_of_bkm'), ('ngrams', 'spoor._shifts_of_streams'),
        ('sessions', 'spoor._shifts_of_streams'), ('embeddings', 'spoor._shifts_of_embeddings')
    ) AS kinds (name, shifts) WHERE name = kind
$$;

-- The kind of model that an action trains or updates, or NULLs if it only writes an output.
CREATE OR REPLACE FUNCTION spoor._kind_trained_by(action text)
RETURNS spoor._model_kind
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT * FROM spoor._model_kinds() WHERE action IN (trains, updates) $$;

CREATE OR REPLACE FUNCTION spoor._trains_a_model(action text)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (spoor._kind_trained_by(action)).trains IS NOT NULL $$;

CREATE OR REPLACE FUNCTION spoor._updates_a_model(action text)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT EXISTS (SELECT FROM spoor._model_kinds() WHERE updates = action) $$;

CREATE OR REPLACE FUNCTION spoor._usable_events(source regclass, settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(string_agg(spoor._is_given(settings ->> part), ' AND '), 'TRUE')
    FROM unnest('{id, actor, ts, event}'::text[]) AS part WHERE settings ->> part = ANY(spoor._column_names(source))
$$;

-- A classifier's newest rows often have no label yet.
CREATE OR REPLACE FUNCTION spoor._labelled_rows(source regclass, settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN settings ? 'label'
        THEN format('%s IS NOT NULL', spoor._bkm_label_and_weight(source, bkm) ->> 'label') END
    FROM jsonb_populate_record(NULL::spoor._bkm, jsonb_build_object(
        'label_column', settings ->> 'label', 'weights', settings ->> 'weights')) AS bkm
$$;
