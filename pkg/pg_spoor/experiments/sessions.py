"""spoor experiment sessions: the comparisons of Yao, Huang and An."""

from pathlib import Path
from statistics import mean
from typing import Any

import click
from psycopg import sql
from scipy.stats import spearmanr

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, call, rows, value
from pg_spoor.commands import db_option
from pg_spoor.experiments._labelled_trace import LabelledTrace, generated_trace
from pg_spoor.experiments._logs import LOG, load_log
from pg_spoor.experiments._results import Results, all_hold, out_option
from pg_spoor.server.connections import connect

SMOOTHINGS = ("witten_bell", "interpolation", "linear", "absolute", "good_turing")
RULES = ("absolute", "relative", "forward_1", "forward_n", "mix_1", "mix_2")
ORDERS = range(1, 9)
THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.16, 0.2, 0.3, 0.5, 1, 2)
STANDARD: dict[str, Any] = {"ngram_order": 3, "smoothing": "witten_bell"}
PUBLISHED_GAINS = {
    "words: splitting": 18,
    "words: training": 20,
    "words: both": 21,
    "true training sessions": 32,
}


@click.command("sessions")
@click.argument("file", required=False, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option("--truth", default="session", show_default=True, help="FILE's column of sessions.")
@click.option("--statements", is_flag=True, help="FILE's events are SQL: use their templates.")
@click.option("--sessions", default=2000, show_default=True, help="How many to generate.")
@click.option("--seed", default=0, show_default=True)
@out_option
@db_option
def command(
    file: Path | None,
    truth: str,
    statements: bool,
    sessions: int,
    seed: int,
    out: Path | None,
    db: str | None,
) -> None:
    """The entropy jump against a timeout, and its orders, smoothings, rules and boundary words.

    FILE is a CSV file with the columns actor, ts, event and session, the true one.
    Without it, a trace is generated.
    """
    results = Results("sessions", out)
    with connect(db) as conn, conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL client_min_messages = warning")
        events = _loaded(conn, file, truth, statements) if file else generated_trace(sessions, seed)
        trace = LabelledTrace(conn, events)
        results.text(
            f"Session F on the second half of each actor's events ({trace.test_sessions} sessions)"
            f" in {file.name if file else 'a generated trace'}, after training on the first half."
            " As in the talk, a best threshold or timeout is the best on that second half."
            " Two figures within two standard errors of each other are too close to call."
            " The published figures are from one company's database, and not from these data."
        )
        unaided = (_orders_and_smoothings, _thresholds, _training_sizes, _rules)
        best_entropy = max(comparison(trace, results) for comparison in unaided)
        _entropy_curves(trace, results)
        if trace.ts:
            _timeouts(trace, results, best_entropy)
        _boundary_words(trace, results)


def _loaded(conn: Connection, file: Path, truth: str, statements: bool) -> str:
    columns = load_log(conn, [file])
    if truth not in columns:
        raise InputError(
            f"{file.name} has no column {truth}; name the column of true sessions with --truth."
            f" As loaded, its columns are {', '.join(columns)}"
        )
    event = sql.SQL("spoor.sql_template(event)" if statements else "event")
    query = sql.SQL("SELECT id, actor, ts, {} AS event, {} AS session FROM {}")
    return query.format(event, sql.Identifier(truth), sql.SQL(LOG)).as_string(conn)


def _orders_and_smoothings(trace: LabelledTrace, results: Results) -> float:
    f, bits = {}, {}
    for order in ORDERS:
        for smoothing in SMOOTHINGS:
            f[order, smoothing] = trace.best(ngram_order=order, smoothing=smoothing)["held_out_f"]
            (measured,) = call(trace.conn, "cross_entropy", model=trace.model, source="test")
            bits[order, smoothing] = measured["cross_entropy"]
    for title, figures in (("F at the best threshold", f), ("Cross-entropy in bits", bits)):
        table = [[order, *(figures[order, each] for each in SMOOTHINGS)] for order in ORDERS]
        results.table(title, ["order", *SMOOTHINGS], table)
    with results.plot("orders", 2) as (by_order, by_bits):
        for each in SMOOTHINGS:
            by_order.plot(ORDERS, [f[order, each] for order in ORDERS], "o-", label=each)
            by_bits.scatter(*([side[order, each] for order in ORDERS] for side in (bits, f)))
        by_order.set(xlabel="order", ylabel="session F")
        by_order.legend()
        by_bits.set(xlabel="cross-entropy (bits)", ylabel="session F")

    low = max(each for (order, _), each in f.items() if 2 <= order <= 4)
    others = max(each for (order, _), each in f.items() if not 2 <= order <= 4)
    results.finding(
        "orders 2 to 4 do best",
        trace.beats(low, others),
        f"F {low:.3f} against {others:.3f} for the others",
        "order 3 on the development set",
    )
    means = {each: mean(f[order, each] for order in ORDERS[1:]) for each in SMOOTHINGS}
    ranked = sorted(SMOOTHINGS, key=lambda each: -means[each])
    results.finding(
        "Witten-Bell, interpolation and linear beat absolute and Good-Turing",
        trace.beats(
            min(map(means.__getitem__, SMOOTHINGS[:3])), max(map(means.__getitem__, SMOOTHINGS[3:]))
        ),
        "mean F: " + ", ".join(f"{each} {means[each]:.3f}" for each in ranked),
    )
    correlation = (
        spearmanr(list(bits.values()), list(f.values())).statistic if any(f.values()) else 0
    )
    varies = trace.beats(max(f.values()), min(f.values()))
    results.finding(
        "lower cross-entropy means higher F",
        correlation < 0 if abs(correlation) > 0.3 and varies else None,
        f"rank correlation {correlation:.2f}",
    )
    return float(max(f.values()))


def _entropy_curves(trace: LabelledTrace, results: Results) -> None:
    with results.plot("entropy-curves") as (axes,):
        for smoothing in SMOOTHINGS:
            trace.f(threshold=0.16, smoothing=smoothing)
            options = {"model": trace.model, "source": "test", "output": "pg_temp.bits"}
            call(trace.conn, "surprisals", **options, replace=True)
            curve = rows(
                trace.conn,
                "SELECT entropy, session FROM test JOIN bits USING (id)"
                " WHERE actor = (SELECT min(actor) FROM test) ORDER BY ts, id LIMIT 80",
            )
            axes.plot([row["entropy"] for row in curve], label=smoothing)
        for n in range(1, len(curve)):
            if curve[n]["session"] != curve[n - 1]["session"]:
                axes.axvline(n - 0.5, color="0.8", zorder=0)
        axes.set(xlabel="event (true boundaries in grey)", ylabel="running entropy (bits)")
        axes.legend()


def _timeouts(trace: LabelledTrace, results: Results, best_entropy: float) -> None:
    """`best_entropy` is the best F of every setting above, none of which uses domain knowledge."""
    gaps = value(
        trace.conn,
        """
        SELECT percentile_disc('{.5, .6, .7, .8, .85, .9, .93, .95, .97, .98, .99, .995}'::float8[])
               WITHIN GROUP (ORDER BY gap)
        FROM (SELECT ts - lag(ts) OVER (PARTITION BY actor ORDER BY ts) AS gap FROM test) AS gaps
        """,
    )
    sweep = {gap.total_seconds(): trace.f(timeout=gap) for gap in gaps}
    results.table("Timeouts", ["seconds", "F"], sweep.items())
    with results.plot("timeouts") as (axes,):
        axes.plot(list(sweep), list(sweep.values()), "o-", label="timeout")
        axes.axhline(best_entropy, color="C1", label="best entropy jump")
        axes.set(xscale="log" if min(sweep) > 0 else "linear", xlabel="seconds", ylabel="session F")
        axes.legend()
    methods = {
        "best timeout": max(sweep.values()),
        "best entropy jump": best_entropy,
        "pg_spoor's default, no labels": trace.f(),
        "pg_spoor's default, with labels": trace.f("labelled", labels="session"),
    }
    results.table("Methods", ["method", "F"], methods.items())
    results.finding(
        "the entropy jump beats the best timeout",
        trace.beats(best_entropy, methods["best timeout"]),
        f"F {best_entropy:.3f}, the best of the tables, against {methods['best timeout']:.3f}",
        "better by 5% to 43%, where the best timeout had a precision of about 70%",
    )


def _thresholds(trace: LabelledTrace, results: Results) -> float:
    sweep = {threshold: trace.f(threshold=threshold, **STANDARD) for threshold in THRESHOLDS}
    expected = value(trace.conn, "SELECT count(DISTINCT (actor, session)) FROM labelled")
    automatic = trace.f(expected_sessions=expected, **STANDARD)
    table = [*sweep.items(), ("from the number of sessions", automatic)]
    results.table("Thresholds, with Witten-Bell trigrams", ["threshold", "F"], table)
    with results.plot("thresholds") as (axes,):
        axes.semilogx(list(sweep), list(sweep.values()), "o-")
        axes.set(xlabel="threshold", ylabel="session F")
    best = max(sweep, key=lambda threshold: sweep[threshold])
    inside = max(f for threshold, f in sweep.items() if 0.05 <= threshold <= 0.2)
    outside = max(f for threshold, f in sweep.items() if not 0.05 <= threshold <= 0.2)
    results.finding(
        "the best threshold is 5% to 20%",
        trace.beats(inside, outside),
        f"it was {best:.0%}; F {inside:.3f} in that range and {outside:.3f} outside it",
        "16% on the development set",
    )
    results.finding(
        "the threshold found from the number of sessions reaches 90% of the best F",
        trace.beats(automatic, 0.9 * sweep[best]),
        f"F {automatic:.3f} against {sweep[best]:.3f}",
    )
    return max(*sweep.values(), automatic)


def _training_sizes(trace: LabelledTrace, results: Results) -> float:
    sweep = {}
    for share in (0.05, 0.1, 0.25, 0.5, 1):
        if events := trace.train_on(share):
            sweep[events] = trace.best(**STANDARD)["held_out_f"]
    results.table("Training size", ["events", "F"], sweep.items())
    with results.plot("training-size") as (axes,):
        axes.semilogx(list(sweep), list(sweep.values()), "o-")
        axes.set(xlabel="training events", ylabel="session F")
    least, most = sweep[min(sweep)], sweep[max(sweep)]
    results.finding(
        "more training data does better",
        trace.beats(most, least),
        f"F {most:.3f} with {max(sweep):,} events against {least:.3f} with {min(sweep):,}",
        "7,244 events did better than 1,900",
    )
    return float(max(sweep.values()))


def _rules(trace: LabelledTrace, results: Results) -> float:
    f = {rule: trace.best(rule=rule, **STANDARD)["held_out_f"] for rule in RULES}
    _bars(results, "rules", "Rules, each at its best threshold", f)
    groups = [("mix_1", "forward_1"), ("mix_2", "relative"), ("forward_n", "absolute")]
    top, middle, bottom = (mean(f[rule] for rule in group) for group in groups)
    results.finding(
        "Mix-1 and Forward-1 beat Mix-2 and Relative, which beat Forward-N and Absolute",
        all_hold(trace.beats(top, middle), trace.beats(middle, bottom)),
        f"mean F {top:.3f}, {middle:.3f} and {bottom:.3f}",
        "Mix-1 gained 3.85% and Forward-1 1.97% on average",
    )
    return float(max(f.values()))


def _boundary_words(trace: LabelledTrace, results: Results) -> None:
    f = {"none": trace.best(**STANDARD)["held_out_f"]}
    if words := trace.start_words():
        for use in ("splitting", "training", "both"):
            summary = trace.best(start_words=words, words_in=use, **STANDARD)
            f[f"words: {use}"] = summary["held_out_f"]
    f["true training sessions"] = trace.best("labelled", **STANDARD)["held_out_f"]
    _bars(results, "boundary-words", f"Domain knowledge, with {len(words)} start words", f)
    for use in list(f)[1:]:
        results.finding(
            f"domain knowledge helps ({use})",
            trace.beats(f[use], f["none"]),
            f"F {f[use]:.3f} against {f['none']:.3f}"
            + (f", a gain of {f[use] / f['none'] - 1:.0%}" if f["none"] else ""),
            f"a gain of {PUBLISHED_GAINS[use]}%",
        )


def _bars(results: Results, name: str, title: str, f: dict[str, float]) -> None:
    results.table(title, ["setting", "F"], f.items())
    with results.plot(name) as (axes,):
        axes.barh(list(f), list(f.values()))
        axes.set(xlabel="session F")
        axes.invert_yaxis()
