"""spoor experiment bots: whether embeddings help to find bots, as Netacea's article hoped."""

from pathlib import Path
from statistics import mean

import click

from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, call, value
from pg_spoor.commands import db_option
from pg_spoor.demos import shop_log
from pg_spoor.experiments._logs import LOG, load_access_log
from pg_spoor.experiments._results import Results, above, out_option
from pg_spoor.server.connections import connect

FEATURES = {
    "behaviour alone": "{behaviour}",
    "embeddings alone": "{embeddings}",
    "both": "{behaviour, embeddings}",
    "both, with order": "{behaviour, embeddings, order}",
}
MEASURES = ("auc", "detection_rate", "false_alarm_rate")


@click.command("bots")
@click.argument("files", nargs=-1, type=click.Path(True, dir_okay=False, path_type=Path))
@click.option(
    "--splits", default=3, show_default=True, type=click.IntRange(1), help="Seeds to try."
)
@click.option("--seed", default=0, show_default=True)
@out_option
@db_option
def command(
    files: tuple[Path, ...], splits: int, seed: int, out: Path | None, db: str | None
) -> None:
    """Behaviour alone, embeddings alone and both, on held-out addresses.

    FILES are an access log with user agents. Without them, a shop's log is generated.
    """
    results = Results("bots", out)
    origin = ", ".join(file.name for file in files) or "a generated shop's log"
    if not files:
        files = (results.folder / shop_log.NAME,)
        shop_log.write(files[0], seed=seed)
    with connect(db) as conn, conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL client_min_messages = warning")
        load_access_log(conn, files)
        runs = {name: _trained(conn, name, range(seed, seed + splits)) for name in FEATURES}

    results.text(
        f"Means over {splits} splits of the addresses in {origin}."
        " Bots and people are model-labelled, by their user agents and the rules of evidence."
        " A verdict needs two or more splits, and all must agree."
    )
    means = {name: [mean(run[key] for run in runs[name]) for key in MEASURES] for name in runs}
    headers = ["Features", "AUC", "Bots caught", "False alarms", "Lowest AUC", "Highest AUC"]
    aucs = {name: [run["auc"] for run in runs[name]] for name in runs}
    table = [[name, *means[name], min(aucs[name]), max(aucs[name])] for name in means]
    results.table("Held-out visitors", headers, table)
    behaviour, embeddings, both, _ = aucs.values()
    has_spread = splits > 1
    results.finding(
        "embeddings alone tell bots from people, with an AUC above 0.7",
        above(min(embeddings), max(embeddings), 0.7) if has_spread else None,
        f"AUC {mean(embeddings):.3f}",
    )
    least_gain, most_gain = min(both) - max(behaviour), max(both) - min(behaviour)
    results.finding(
        "embeddings add over 0.005 to the AUC of behaviour",
        above(least_gain, most_gain, 0.005) if has_spread else None,
        f"{mean(both):.3f} against {mean(behaviour):.3f}",
    )
    with results.plot("auc") as (axes,):
        for name in reversed(runs):
            axes.plot(aucs[name], [name] * splits, "o")
        axes.set_xlabel("AUC on held-out addresses, for each split")


def _trained(conn: Connection, name: str, seeds: range) -> list[Row]:
    say(f"Training on {name}")
    arguments = {"source": LOG, "features": FEATURES[name]}
    model = value(conn, "SELECT gen_random_uuid()::text")
    runs = [call(conn, "train_bots", model=model, seed=seed, **arguments)[0] for seed in seeds]
    if any(run["auc"] is None for run in runs):
        raise InputError("the log has too few addresses to hold out both bots and people")
    return runs
