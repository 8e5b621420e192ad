-- Private types. They hold no stored data, so they are made anew with the functions that use them.

-- A stretch of events in stream order, as parallel arrays. A mark says what is known of the gap
-- before an event: -1 unknown, 0 no boundary, 1 a boundary, 2 the start of an actor's events.
DROP TYPE IF EXISTS spoor._stream CASCADE;
CREATE TYPE spoor._stream AS (
    tokens bigint [],
    gaps double precision [],   -- seconds; NULL where unknown
    marks integer [],           -- the marks that apply when splitting
    training_marks integer [],  -- those that apply in training, without the labels
    truth integer []            -- the marks that the labels give; never 2
);

-- Where events come from, as spoor._find_events resolves it. A column that the source lacks is NULL.
DROP TYPE IF EXISTS spoor._event_source CASCADE;
CREATE TYPE spoor._event_source AS (
    source regclass,
    id text,
    actor text,
    ts text,
    ts_unit text,         -- of an epoch number: s, ms, us or ns
    event text,
    duration text,
    duration_unit text,   -- of a number: s, ms or us
    ts_marks text,        -- whether ts is an event's start or its end; NULL unless it was needed
    sessions regclass,    -- an output of sessionize
    plan_ms text,         -- this and the next three are columns of a loaded query log
    parameters text,
    tags text,
    raw text,
    has_blanks boolean    -- actors and events are read without the blanks around them, as the loader does
);

-- Evidence of boundaries that the caller gives. A field that is not given is NULL.
DROP TYPE IF EXISTS spoor._known_cuts CASCADE;
CREATE TYPE spoor._known_cuts AS (
    labels text,          -- the column of true sessions
    start_words text [],
    end_words text [],
    words_in text,        -- splitting, training or both
    key text,             -- a column whose change is a boundary
    key_literal integer   -- or the number of the literal in that column's statement
);
