-- Private types. They hold no stored data, so they are made anew with the functions that use them.

-- Events sorted into sessions and kinds. A template is the hash of an event's text.
DROP TYPE IF EXISTS spoor._workload CASCADE;
CREATE TYPE spoor._workload AS (
    events text,           -- a subquery: the columns of _events_query, template, database and prepared
    steps regclass,        -- (session, template, repeats, ms, route)
    templates regclass,    -- (template, event, role, main_table)
    sessions text,         -- a subquery: (session, shape, events, ms, kind); a shape is a set of templates
    kinds regclass         -- (kind, name), and route unless the kinds were saved
);
