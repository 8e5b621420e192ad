SELECT spoor.sql_tags($$SELECT 1 /*request_id='7f3a',route='%2Fcart'*/$$);
-- {"route": "/cart", "request_id": "7f3a"}
