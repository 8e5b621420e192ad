-- The id of the request, job or trace among a statement's tags. A trace id of zeros means none.
-- Not pinned, so that it is inlined.
CREATE OR REPLACE FUNCTION spoor._request_tag(tags jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT CASE WHEN tags IS NOT NULL THEN nullif(nullif(coalesce(
        tags ->> 'request_id', tags ->> 'requestId', tags ->> 'request-id', tags ->> 'req_id', tags ->> 'x_request_id',
        tags ->> 'x-request-id', tags ->> 'X-Request-Id', tags ->> 'job_id', tags ->> 'jid', tags ->> 'correlation_id',
        tags ->> 'trace_id', tags ->> 'traceId', tags ->> 'trace-id', split_part(tags ->> 'traceparent', '-', 2)
    ), ''), '00000000000000000000000000000000') END
$$;
