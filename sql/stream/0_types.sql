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

-- A way of finding sessions, with the case for it.
DROP TYPE IF EXISTS spoor._candidate CASCADE;
CREATE TYPE spoor._candidate AS (
    parameters jsonb,
    reason text,
    sessions bigint,             -- found in the training sample
    held_out_f double precision,
    considered jsonb
);

-- The distinct runs of `size` tokens in a stream, newest token last. Row k of `contexts` groups
-- them by the k - 1 tokens before the newest, and row k of `events` by their last k tokens.
DROP TYPE IF EXISTS spoor._windows CASCADE;
CREATE TYPE spoor._windows AS (
    size integer,
    tokens bigint [],
    contexts integer [],
    events integer [],
    at_position integer [],
    of_model integer []
);
