-- A trained way of finding sessions, with the figures by which it is compared with others.
DROP TYPE IF EXISTS spoor._candidate CASCADE;
CREATE TYPE spoor._candidate AS (
    parameters jsonb,
    reason text,
    sessions bigint,             -- found in the training sample
    held_out_f double precision,
    considered jsonb,
    expected_f double precision, -- its own estimate of its session F; NULL where nothing can be said
    sampled bigint               -- the events that it was trained on
);

-- What training without labels found out about one level of hidden boundaries.
DROP TYPE IF EXISTS spoor._level_facts CASCADE;
CREATE TYPE spoor._level_facts AS (
    sessions bigint,
    agreement double precision,    -- between order and pauses; 0.5 is chance
    z double precision,            -- the agreement, in standard errors above chance
    error_rate double precision,   -- expected wrong decisions for each boundary
    expected_f double precision,
    inner_pause double precision,  -- the median pause between a session's parts; only in a query log
    is_supported boolean
);

DROP TYPE IF EXISTS spoor._hidden_fit CASCADE;
CREATE TYPE spoor._hidden_fit AS (
    candidate spoor._candidate,
    facts spoor._level_facts,      -- of the chosen level
    scores double precision [],    -- of the chosen level, on the training sample
    first_agreement double precision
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
