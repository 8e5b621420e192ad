"""Renders the report as one HTML file that needs nothing else."""

import base64
import hashlib
from importlib import resources
from pathlib import Path

import jinja2

from pg_spoor.base import wording
from pg_spoor.report import plots


def write(path: Path, **facts: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pg_spoor.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "brief": wording.brief,
        "counted": wording.counted,
        "milliseconds": wording.milliseconds,
        "number": wording.number,
        "percent": wording.percent,
    }
    # The page's policy lets only the script with this hash run.
    script = (resources.files("pg_spoor.report") / "templates/map.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    html = environment.get_template("report.html").render(
        plots=plots, script=script, script_hash=script_hash, **facts
    )
    path.write_text(html, encoding="utf-8")
