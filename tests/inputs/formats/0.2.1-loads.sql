SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.clicks (
    id bigint NOT NULL,
    ts timestamp with time zone,
    actor text,
    event text,
    raw text,
    device_id text
);
CREATE TABLE public.statements (
    id bigint NOT NULL,
    ts timestamp with time zone,
    actor text,
    event text,
    raw text,
    duration_ms double precision,
    plan_ms double precision,
    parameters text[],
    failed boolean,
    db_user text,
    database text,
    application text,
    malformed boolean,
    tags jsonb
);
CREATE TABLE public.steps (
    id bigint NOT NULL,
    ts timestamp with time zone,
    actor text,
    event text,
    raw text
);
CREATE TABLE public.visits (
    id bigint NOT NULL,
    ts timestamp with time zone,
    actor text,
    event text,
    raw text,
    ip text,
    method text,
    path text,
    status integer,
    bytes bigint,
    referrer text,
    user_agent text,
    host text,
    forwarded boolean
);
INSERT INTO public.clicks VALUES (1, '2026-03-03 10:00:00+00', NULL, 'select ? plan', 'Select ''Pro'' plan', 'd');
INSERT INTO public.clicks VALUES (2, '2026-03-03 10:00:00+00', '1', 'Add To Cart', 'Add To Cart', 'd');
INSERT INTO public.clicks VALUES (3, '2026-03-03 10:00:00+00', NULL, '/blog/post', '/blog/post', 'd');
INSERT INTO public.clicks VALUES (4, '2026-03-03 10:00:00+00', '1', 'select ? plan', 'Select ''Pro'' plan', 'd');
INSERT INTO public.clicks VALUES (5, '2026-03-03 10:00:01+00', NULL, 'Add To Cart', 'Add To Cart', 'd');
INSERT INTO public.clicks VALUES (6, '2026-03-03 10:00:01+00', '1', '/blog/post', '/blog/post', 'd');
INSERT INTO public.clicks VALUES (7, '2026-03-03 10:00:01+00', NULL, 'select ? plan', 'Select ''Pro'' plan', 'd');
INSERT INTO public.clicks VALUES (8, '2026-03-03 10:00:01+00', '1', 'Add To Cart', 'Add To Cart', 'd');
INSERT INTO public.clicks VALUES (9, '2026-03-03 10:00:02+00', NULL, '/blog/post', '/blog/post', 'd');
INSERT INTO public.clicks VALUES (10, '2026-03-03 10:00:02+00', '1', 'select ? plan', 'Select ''Pro'' plan', 'd');
INSERT INTO public.clicks VALUES (11, '2026-03-03 10:00:02+00', NULL, 'Add To Cart', 'Add To Cart', 'd');
INSERT INTO public.statements VALUES (1, '2026-03-03 10:00:00+00', '41', 'select a0', 'SELECT a0', 5, NULL, NULL, false, NULL, NULL, NULL, false, NULL);
INSERT INTO public.statements VALUES (2, '2026-03-03 10:00:02+00', '41', 'select a1', 'SELECT a1', 5, NULL, NULL, false, NULL, NULL, NULL, false, NULL);
INSERT INTO public.statements VALUES (3, '2026-03-03 10:00:04+00', '41', 'select a2', 'SELECT a2', 5, NULL, NULL, false, NULL, NULL, NULL, false, NULL);
INSERT INTO public.statements VALUES (4, '2026-03-03 10:00:06+00', '41', 'select a3', 'SELECT a3', 5, NULL, NULL, false, NULL, NULL, NULL, false, NULL);
INSERT INTO public.statements VALUES (5, '2026-03-03 10:00:08+00', '41', 'select a4', 'SELECT a4', 5, NULL, NULL, false, NULL, NULL, NULL, false, NULL);
INSERT INTO public.statements VALUES (6, '2026-03-03 10:00:10+00', '41', 'select a5', 'SELECT a5', NULL, NULL, NULL, false, NULL, NULL, NULL, false, NULL);
INSERT INTO public.steps VALUES (1, NULL, 'ann', 'e0', 'e0');
INSERT INTO public.steps VALUES (2, NULL, 'ann', 'e1', 'e1');
INSERT INTO public.steps VALUES (3, NULL, 'ann', 'e2', 'e2');
INSERT INTO public.steps VALUES (4, NULL, 'ann', 'e0', 'e0');
INSERT INTO public.steps VALUES (5, NULL, 'ann', 'e1', 'e1');
INSERT INTO public.steps VALUES (6, NULL, 'ann', 'e2', 'e2');
INSERT INTO public.steps VALUES (7, NULL, 'ann', 'e0', 'e0');
INSERT INTO public.steps VALUES (8, NULL, 'ann', 'e1', 'e1');
INSERT INTO public.steps VALUES (9, NULL, 'ann', 'e2', 'e2');
INSERT INTO public.steps VALUES (10, NULL, 'ann', 'e0', 'e0');
INSERT INTO public.steps VALUES (11, NULL, 'ann', 'e1', 'e1');
INSERT INTO public.visits VALUES (1, '2026-03-03 10:00:00+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:00 +0000] "GET /blog/post-0 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-0', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (2, '2026-03-03 10:00:00+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:00 +0000] "GET /blog/post-1 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-1', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (3, '2026-03-03 10:00:01+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:01 +0000] "GET /blog/post-2 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-2', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (4, '2026-03-03 10:00:01+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:01 +0000] "GET /blog/post-0 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-0', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (5, '2026-03-03 10:00:02+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:02 +0000] "GET /blog/post-1 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-1', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (6, '2026-03-03 10:00:02+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:02 +0000] "GET /blog/post-2 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-2', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (7, '2026-03-03 10:00:03+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:03 +0000] "GET /blog/post-0 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-0', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (8, '2026-03-03 10:00:03+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:03 +0000] "GET /blog/post-1 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-1', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (9, '2026-03-03 10:00:04+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:04 +0000] "GET /blog/post-2 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-2', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (10, '2026-03-03 10:00:04+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:04 +0000] "GET /blog/post-0 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-0', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
INSERT INTO public.visits VALUES (11, '2026-03-03 10:00:05+00', '10.0.0.1 Mozilla/5.0 (X11; +http://a.example)', '/blog/post-{id}', '10.0.0.1 - - [03/Mar/2026:10:00:05 +0000] "GET /blog/post-1 HTTP/1.1" 200 12 "-" "Mozilla/5.0 (X11; +http://a.example)"', '10.0.0.1', 'GET', '/blog/post-1', 200, 12, NULL, 'Mozilla/5.0 (X11; +http://a.example)', NULL, false);
ALTER TABLE ONLY public.clicks
    ADD CONSTRAINT clicks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.statements
    ADD CONSTRAINT statements_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.visits
    ADD CONSTRAINT visits_pkey PRIMARY KEY (id);
SELECT pg_catalog.set_config('search_path', '', false);
INSERT INTO spoor._loads OVERRIDING SYSTEM VALUE VALUES (1, 'postgres', 'public', 'visits', 22334, '2027-01-02 18:35:36.810484+00', 'visits', 'combined', 'access log', 11, 11, '{"piped": false, "seams": [], "events": 11, "latest": 1772532005.0, "server": "", "options": 2096274526, "earliest": 1772532000.0, "rejected": [], "last_line": 11, "last_time": 1772532005.0, "first_line": 1, "open_events": [], "open_length": null, "is_forwarded": false}', '{"[1,12)"}', '\x239837921cd5faef373019f349aa830889b7e301c860b487dcc89ae6e385579b36c1ee6e485b74951d240d72', 21133, NULL, '{"options": {"client": "auto"}, "settled": {}, "compared": []}', '{"version": 2899281845, "template": null, "path_rules": []}', '{"22334": "22334"}');
INSERT INTO spoor._loads OVERRIDING SYSTEM VALUE VALUES (2, 'postgres', 'public', 'statements', 22342, '2027-01-02 18:35:37.117526+00', 'statements', 'stderr', 'query log', 11, 6, '{"piped": false, "seams": [], "events": 6, "latest": 1772532010.0, "server": "", "options": 2096274526, "earliest": 1772532000.0, "rejected": [], "last_line": 11, "last_time": 1772532010.0, "first_line": 1, "open_events": [[9, 5, 3366855524], [11, 6, 105891842]], "open_length": null, "is_forwarded": false}', '{"[1,7)"}', '\x5e9e88ea979b765fcb89d196e8b3e78574b13a1228cd2531e1a6636e57e5b4eb4bc69dc0e936d0833feedb3b', 21133, NULL, '{"options": {"client": "auto"}, "settled": {}, "compared": []}', '{"version": 2899281845, "template": null, "path_rules": []}', '{"22342": "22342"}');
INSERT INTO spoor._loads OVERRIDING SYSTEM VALUE VALUES (4, 'postgres', 'public', 'steps', 22358, '2027-01-02 18:35:37.710026+00', 'steps', 'csv', 'event table', 12, 11, '{"piped": false, "seams": [], "events": 11, "latest": null, "server": "", "options": 2096274526, "earliest": null, "rejected": [], "last_line": 12, "last_time": null, "first_line": 2, "open_events": [], "open_length": null, "is_forwarded": false}', '{"[1,12)"}', '\x5c9e9c928a2495801c1492f7a6459b6e8a2495801c1492f7a6459b6e8a2495801c1492f7a6459b6e8a2495801c1492f7', 21133, NULL, '{"options": {"client": "auto"}, "settled": {"ts": "", "actor": "actor", "event": "event"}, "compared": []}', '{"version": 2899281845, "template": null, "path_rules": []}', '{"22358": "22358"}');
INSERT INTO spoor._loads OVERRIDING SYSTEM VALUE VALUES (3, 'postgres', 'public', 'clicks', 22350, '2027-01-02 18:35:37.412129+00', 'clicks', 'csv', 'event table', 12, 11, '{"piped": false, "seams": [], "events": 11, "latest": 1772532002.0, "server": "", "options": 2096274526, "earliest": 1772532000.0, "rejected": [], "last_line": 12, "last_time": 1772532002.0, "first_line": 2, "open_events": [], "open_length": null, "is_forwarded": false}', '{"[1,12)"}', '\x', 21133, NULL, '{"options": {"client": "auto"}, "settled": {"ts": "ts", "actor": "user_id", "event": "event"}, "compared": ["device_id"]}', '{"version": 2899281845, "template": null, "path_rules": []}', '{"22350": "22350"}');
INSERT INTO spoor._load_digests VALUES (3, '\xbf6ed6c4825a48fa7b6b5a5b4e85e4850412a0ff2d9310ebc84fd6eca6df46e2a7041151e551945aee606d00ead52db5f0566be6bfe36ba9de8d197d30bf306fe17e8656026d7171593a83317949e6434d4d4cf157285591');
INSERT INTO spoor._load_marks VALUES (1, 0, '\x239837921cd5faef373019f349aa830889b7e301c860b487dcc89ae6e385579b36c1ee6e485b74951d240d72');
INSERT INTO spoor._load_marks VALUES (2, 0, '\x5e9e88ea979b765fcb89d196e8b3e78574b13a1228cd2531e1a6636e57e5b4eb4bc69dc0e936d0833feedb3b');
INSERT INTO spoor._load_marks VALUES (4, 0, '\x5c9e9c928a2495801c1492f7a6459b6e8a2495801c1492f7a6459b6e8a2495801c1492f7a6459b6e8a2495801c1492f7');
SELECT pg_catalog.setval('spoor._loads_id_seq', 4, true);