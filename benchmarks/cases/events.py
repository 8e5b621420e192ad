"""Tables of events: sessions, n-grams, embeddings, journeys and summaries."""

from pathlib import Path

from nltk.lm import WittenBellInterpolated
from nltk.lm.preprocessing import padded_everygram_pipeline

from cases.bench import Bench, Case, Suite, UnavailableError, filling, in_each_engine, select

# In time order, as a log is. `truth` keeps the true sessions.
TRACE = """
CREATE TABLE truth AS
SELECT {id} AS id, {actor} AS actor, ts, {event} AS event, session
FROM (SELECT row_number() OVER (ORDER BY ts, id) AS n, *
      FROM (SELECT * FROM spoor.generate_sessions(${{size}} / 8, {actors}) LIMIT ${{size}}) AS trace
) AS numbered ORDER BY n;
ANALYZE truth;
CREATE {relation} source AS SELECT id, actor, ts, event FROM truth
"""
USUAL = {"id": "n", "actor": "'actor ' || actor", "event": "event", "relation": "TABLE"}
CHANGES = {
    "usual": {},
    "actors of 1 or 2 events": {"actor": "n * 2 / 3"},
    "integer actors": {"actor": "hashtext(actor)"},
    "one actor": {"actors": 1},
    "100,000 distinct events": {"event": "'page ' || abs(hashint8(n) % 100000)"},
    "uuid ids": {"id": "md5(n::text)::uuid"},
    "view": {"relation": "VIEW"},
}
SHAPES = {
    name: TRACE.format(**USUAL | {"actors": "greatest(${size} / 1000, 8)"} | changes)
    for name, changes in CHANGES.items()
}
BY_TIMEOUT = """
SELECT id, actor, sum(starts) OVER (PARTITION BY actor ORDER BY ts, id)::bigint AS session
FROM (
    SELECT id, actor, ts,
           (coalesce(ts - lag(ts) OVER stream > interval '40 ms', true))::int AS starts
    FROM {} WINDOW stream AS (PARTITION BY actor ORDER BY ts, id)
) AS gaps
"""
BY_ACTOR = "SELECT array_agg(event ORDER BY ts, id) FROM source GROUP BY actor"
INPUTS = {
    "sessions": "CREATE TABLE sessions AS SELECT id, session, 1::real AS confidence FROM truth",
    "few": "CREATE TABLE few AS SELECT * FROM ${source} ORDER BY ts LIMIT 100",
    "hidden": "SELECT spoor.train_sessions('hidden', '${source}', method => 'hidden')",
    "entropy": "SELECT spoor.train_sessions('entropy', '${source}', method => 'entropy')",
    "ngrams": "SELECT spoor.train_ngrams('ngrams', '${source}')",
    "vectors": "SELECT spoor.train_embeddings('vectors', '${source}', sessions => '${sessions}',"
    " min_count => 1, epochs => 1)",
    "twin": "SELECT spoor.train_events('twin', '${source}', '${sessions}')",
    "common": "CREATE TABLE common AS SELECT array_agg(event) AS events, min(event) AS event FROM"
    " (SELECT event FROM ${source} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 3) AS top",
    "growing": """
        CREATE TABLE growing AS TABLE ${source};
        ALTER TABLE growing ADD PRIMARY KEY (id);
        SELECT spoor.track_sessions('growing', 'tracked', '${hidden}');
        SELECT spoor.update_sessions('growing', 'tracked', 'hidden')""",
}
GROW = """
INSERT INTO ${growing}
SELECT id + 100, actor, ts + interval '1 min', event FROM growing ORDER BY id DESC LIMIT 100
"""


def duckdb_timeout(bench: Bench) -> None:
    """The same query in DuckDB, attached to the same server and writing back to it."""
    try:
        import duckdb
        from duckdb_extension_postgres_scanner import __file__ as package
    except ImportError as error:
        raise UnavailableError("DuckDB or its postgres scanner is not installed") from error
    (scanner,) = Path(package).parent.rglob(f"v{duckdb.__version__}/*.duckdb_extension")
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:
        duck.load_extension(str(scanner))
        conninfo = bench.conninfo.replace("'", "''")
        duck.execute(f"ATTACH '{conninfo}' AS server (TYPE postgres)")
        duck.execute(f"CREATE TABLE server.result AS {BY_TIMEOUT.format('server.source')}")


def nltk_trigrams(bench: Bench) -> None:
    streams = [events for (events,) in bench.conn.execute(BY_ACTOR)]
    WittenBellInterpolated(3).fit(*padded_everygram_pipeline(3, streams))


PEERS = {
    "timeout query": f"CREATE TABLE result AS {BY_TIMEOUT.format('source')}",
    "DuckDB": duckdb_timeout,
    "NLTK": nltk_trigrams,
}
QUERY = "timeout query"
WITH_SESSIONS = "'${source}', sessions => '${sessions}'"
EVENT, EVENTS = "(SELECT event FROM ${common})", "(SELECT events FROM ${common})"
APPLY_HIDDEN = "sessionize('${source}', 'result', '${hidden}')"
WIDE = ["100,000 distinct events"]

CASES = [
    *in_each_engine(APPLY_HIDDEN, QUERY, "applying hidden", python=0.6),
    select(APPLY_HIDDEN, "DuckDB", 1, "applying hidden", shapes=()),
    *in_each_engine("sessionize('${source}', 'result', '${entropy}')", QUERY, "applying entropy"),
    *in_each_engine(
        "sessionize('${source}', 'result', timeout => '40 ms')", QUERY, "given timeout", sql=1.2
    ),
    select("sessionize('${source}', 'result')", QUERY, 0.8, "default"),
    select(
        "sessionize('${source}', 'result', engine => 'sql')",
        QUERY,
        None,
        "default in sql",
        shapes=["actors of 1 or 2 events"],
    ),
    select(
        "sessionize('${source}', 'result', method => 'linked')", QUERY, None, "linked", shapes=()
    ),
    select(
        "train_sessions('new', 'truth', labels => 'session')", QUERY, None, "with labels", shapes=()
    ),
    select("evaluate_sessions('truth', '${sessions}')", QUERY),
    select(f"starts_session('${{hidden}}', {EVENTS}, array_fill(now(), '{{3}}'))", shapes=WIDE),
    select(
        "update_sessions('${growing}', 'tracked', 'hidden')",
        note="100 rows",
        before=GROW,
        shapes=WIDE,
    ),
    Case(
        "SELECT spoor.untrack_sessions('tracked'),"
        " spoor.track_sessions('${growing}', 'tracked', 'hidden')",
        shapes=(),
    ),
    Case(
        "CREATE TEMP VIEW visits AS SELECT ts, event, actor AS device_id,"
        " CASE WHEN id % 3 = 0 THEN 'user ' || actor END AS user_id FROM ${source};"
        " SELECT spoor.tie_visitors('visits', 'result'); DROP VIEW visits",
        shapes=(),
    ),
    select("event_columns('${source}')", shapes=()),
    filling("generate_sessions(${size} / 8) LIMIT ${size}", "copy", 4, shapes=()),
    *in_each_engine("train_ngrams('new_ngrams', '${source}')", QUERY),
    select("train_ngrams('new_ngrams', '${source}')", "NLTK", 0.07, shapes=()),
    *in_each_engine("surprisals('${ngrams}', '${source}', 'result')", QUERY),
    select("cross_entropy('${ngrams}', '${source}')", QUERY, shapes=WIDE),
    select(f"next_events('${{ngrams}}', {EVENTS})", shapes=WIDE),
    select("ngram_counts('${ngrams}')", shapes=WIDE),
    select("export_arpa('${ngrams}')", shapes=WIDE),
    Case("SELECT count(spoor.arpa_word(event)) FROM ${source}", shapes=()),
    select("update_ngrams('${ngrams}', '${few}')", note="100 rows", shapes=WIDE),
    select(f"train_embeddings('new_vectors', {WITH_SESSIONS}, min_count => 1, epochs => 1)", QUERY),
    select("embed_sessions('${vectors}', '${source}', 'result', sessions => '${sessions}')", QUERY),
    select(f"embedding('${{vectors}}', {EVENT})", shapes=WIDE),
    select(f"nearest('${{vectors}}', {EVENT})", shapes=WIDE),
    select("embeddings('${vectors}')", shapes=WIDE),
    select("export_word2vec('${vectors}')", shapes=WIDE),
    select(
        "update_embeddings('${vectors}', '${few}', sessions => 'sessions')",
        note="100 rows",
        shapes=WIDE,
    ),
    select(f"funnel('${{source}}', {EVENTS})", QUERY),
    select(f"funnel_dropouts('${{source}}', {EVENTS})", QUERY, shapes=()),
    select(f"funnel_influences('${{source}}', {EVENTS})", QUERY, shapes=()),
    select(f"session_segments({WITH_SESSIONS})", QUERY),
    select("actor_features('${source}')", QUERY),
    select(f"recommend('${{ngrams}}', {EVENTS})", shapes=WIDE),
    select("drift('${ngrams}', '${source}')", QUERY, shapes=WIDE),
    select(f"train_events('new_twin', {WITH_SESSIONS})", QUERY, shapes=()),
    filling("generate_events('${twin}', ${size} / 1000) LIMIT ${size}", "copy", 4, shapes=()),
    select(f"paths({WITH_SESSIONS})", QUERY),
    select("retention('${source}')", QUERY),
    select("frequent_sequences('${source}', 0.05, '${sessions}', max_size => 3)", QUERY),
    select(f"session_summary({WITH_SESSIONS})", QUERY),
    select(f"session_kinds({WITH_SESSIONS})", QUERY, 1),
    Case(
        "$ spoor analyze --table ${source} --out report --db ${db}",
        QUERY,
        note="a table",
        shapes=(),
    ),
]

SUITE = Suite(SHAPES, CASES, INPUTS, PEERS)
