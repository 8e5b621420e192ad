"""Prints an experiment's tables and findings, and saves them with its plots."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tabulate import tabulate

out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for results.md and the plots.  [default: build/experiments/NAME]",
)


def above(low: float, high: float, limit: float) -> bool | None:
    """Whether a figure that lies between `low` and `high` is above a limit; None if it may be."""
    return True if low > limit else False if high <= limit else None


def all_hold(*verdicts: bool | None) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


class Results:
    """Everything goes to standard output and to results.md as it comes."""

    def __init__(self, name: str, out: Path | None) -> None:
        self.folder = out or Path("build/experiments") / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self._page = self.folder / "results.md"
        self._page.write_text(f"# Experiment: {name}\n\n", encoding="utf-8")

    def text(self, text: str) -> None:
        click.echo(text + "\n")
        self._append(text)

    def table(self, title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.text(f"## {title}\n\n{tabulate(list(rows), headers, 'github', floatfmt='.4g')}")

    def finding(self, claim: str, held: bool | None, evidence: str, published: str = "") -> None:
        """`held` is None where chance or the timer's noise could explain the evidence."""
        verdict = "Too close to call" if held is None else "Held" if held else "Did not hold"
        figures = f"here: {evidence}; published: {published}" if published else evidence
        self.text(f"- **{verdict}:** {claim} ({figures})")

    @contextmanager
    def plot(self, name: str, panels: int = 1) -> Iterator[list[Axes]]:
        """Axes side by side, saved as NAME.png."""
        figure = Figure(figsize=(5.5 * panels, 4), layout="constrained")
        yield [figure.add_subplot(1, panels, n + 1) for n in range(panels)]
        figure.savefig(self.folder / f"{name}.png", dpi=110)
        self._append(f"![{name}]({name}.png)")
        click.echo(f"Drew {self.folder / name}.png\n")

    def _append(self, text: str) -> None:
        with self._page.open("a", encoding="utf-8") as page:
            page.write(text + "\n\n")
