-- A way of finding sessions, with the case for it.
DROP TYPE IF EXISTS spoor._candidate CASCADE;
CREATE TYPE spoor._candidate AS (
    parameters jsonb,
    reason text,
    sessions bigint,             -- found in the training sample
    held_out_f double precision,
    considered jsonb,
    expected_f double precision  -- its own estimate of its session F; NULL where nothing can be said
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
