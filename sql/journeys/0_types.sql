-- Private types. They hold no stored data, so they are made anew with the functions that use them.

-- A funnel, as spoor._define_funnel resolves it. The SQL fragments read a column called `event`.
DROP TYPE IF EXISTS spoor._funnel CASCADE;
CREATE TYPE spoor._funnel AS (
    events spoor._event_source,
    steps text [],
    within interval,
    tests text [],           -- for each step, whether the event takes it
    any_step text,           -- whether the event takes any step
    first_step text,         -- the number of the first step that the event takes
    shares_events boolean,   -- some event belongs to several steps
    ties_by_step boolean     -- events at one instant are in the order of the steps
);

-- A row of spoor.funnel.
DROP TYPE IF EXISTS spoor._funnel_step CASCADE;
CREATE TYPE spoor._funnel_step AS (
    segment text, step integer, event text, reached bigint, share double precision, median_time interval,
    dropped bigint, step_share double precision
);

-- A row of spoor.funnel_dropouts.
DROP TYPE IF EXISTS spoor._dropout CASCADE;
CREATE TYPE spoor._dropout AS (
    actor text, session bigint, segment text, step integer, event text, missed text,
    started timestamptz, stopped timestamptz
);

-- Work tables that hold a source's sessions compactly, as spoor._read_trails leaves them.
DROP TYPE IF EXISTS spoor._trails CASCADE;
CREATE TYPE spoor._trails AS (
    sessions regclass,     -- session, actor, last_id, confidence, and in order its `events` and their `moments`
    vocabulary regclass    -- code, event. The codes run from 1, commonest event first.
);
