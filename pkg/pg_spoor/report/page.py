"""Renders a report as one HTML file that needs nothing else."""

import base64
import hashlib
from datetime import datetime
from functools import cache
from importlib import resources
from pathlib import Path

import jinja2
from jinja2.runtime import Context

from pg_spoor.base import wording
from pg_spoor.report import plots

FRAME = "pg_spoor.report"


def prepare(package: str) -> None:
    """Compile the templates of `package` now, so that `write` need not."""
    environment = _environment(package)
    for name in environment.list_templates(["html"]):
        environment.get_template(name)


def write(path: Path, package: str, template: str = "page.html", **facts: object) -> None:
    """Render a template of `package`, with all its styles and scripts after the frame's."""
    # The page's policy lets only the script with this hash run. Braces give each file its scope.
    script = "".join(f"{{\n{text}}}\n" for text in _assets(package, ".js"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = "".join(_assets(package, ".css"))
    html = (
        _environment(package)
        .get_template(template)
        .render(plots=plots, style=style, script=script, script_hash=script_hash, **facts)
    )
    path.write_text(html, encoding="utf-8")


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (package, FRAME)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "brief": wording.brief,
        "counted": wording.counted,
        "local": _local,
        "milliseconds": wording.milliseconds,
        "number": wording.number,
        "percent": wording.percent,
        "seconds": wording.seconds,
    }
    return environment


@jinja2.pass_context
def _local(context: Context, moment: datetime, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    """A time in the page's `zone`."""
    return moment.astimezone(context["zone"]).strftime(form)


def _assets(package: str, suffix: str) -> list[str]:
    return [
        file.read_text(encoding="utf-8")
        for each in (FRAME, package)
        for file in sorted((resources.files(each) / "templates").iterdir(), key=str)
        if file.name.endswith(suffix)
    ]
