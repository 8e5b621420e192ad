"""Prints an experiment's tables and findings, and saves them with its plots."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import sqrt
from pathlib import Path
from statistics import median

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


def beats(first: float, second: float, cases: int) -> bool | None:
    """Whether one share of so many cases is above another; None within two standard errors."""
    margin = 2 * sqrt((first * (1 - first) + second * (1 - second)) / cases)
    return None if abs(first - second) <= margin else first > second


def spread(seconds: Sequence[float]) -> str:
    return f"{median(seconds):.3f} ({min(seconds):.3f} to {max(seconds):.3f})"


def all_hold(*verdicts: bool | None) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


class Results:
    """Everything goes to standard output and to results.md as it comes."""

    def __init__(self, name: str, out: Path | None) -> None:
        self.folder = out or Path("build/experiments") / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self._page = self.folder / "results.md"
        self._parts = [f"# Experiment: {name}"]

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
        """The page is first written here, so a run that is refused leaves an earlier one whole."""
        self._parts.append(text)
        self._page.write_text("\n\n".join(self._parts) + "\n\n", encoding="utf-8")
