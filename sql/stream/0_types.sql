-- Private types. They hold no stored data, so they are made anew with the functions that use them.

-- A stretch of events in stream order, as parallel arrays. A mark says what is known of the gap
-- before an event: -1 nothing, 0 no boundary, 1 a boundary, 2 the start of an actor's events.
DROP TYPE IF EXISTS spoor._stream CASCADE;
CREATE TYPE spoor._stream AS (
    tokens bigint [],
    gaps double precision [],   -- seconds; NULL where unknown
    marks integer [],           -- what holds when splitting
    taught integer [],          -- what holds when training, labels apart
    truth integer []            -- what the labels say; never 2
);
