"""Writes tests/inputs/formats/0.2.1-loads.sql: tables as 0.2.1 loaded them, and their history.

Run it with that release on the path, and the connection string of a database that has it installed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from log_samples import at, hit, logged

FILES = {
    "visits": lambda stop: "".join(hit(n // 2, f"/blog/post-{n % 3}") for n in range(stop)),
    "statements": lambda stop: "".join(
        logged(n, 41, "duration: 5.0 ms" if n % 2 else f"statement: SELECT a{n // 2}")
        for n in range(stop)
    ),
    "clicks": lambda stop: (
        "user_id,device_id,ts,event\n"
        + "".join(f"{n % 2 or ''},d,{at(n // 4)},{NAMES[n % 3]}\n" for n in range(stop))
    ),
    "steps": lambda stop: "actor,event\n" + "".join(f"ann,e{n % 3}\n" for n in range(stop)),
}
NAMES = ["Select 'Pro' plan", "Add To Cart", "/blog/post"]
LINES = 11

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for table, text in FILES.items():
            Path(folder, table).write_text(text(LINES))
            load = ["-m", "pg_spoor", "load", table, "--table", table, "--db", sys.argv[1]]
            subprocess.run([sys.executable, *load], cwd=folder, check=True)
    dump = ["pg_dump", "--no-owner", "--inserts", sys.argv[1]]
    text = subprocess.check_output([*dump, *(f"-tpublic.{each}" for each in FILES)], text=True)
    text += subprocess.check_output([*dump, "--data-only", "-tspoor._load*"], text=True)
    kept = [line for line in text.splitlines() if line and not line.startswith(("--", "\\", "SET"))]
    Path(__file__).parent.joinpath("inputs/formats/0.2.1-loads.sql").write_text("\n".join(kept))
