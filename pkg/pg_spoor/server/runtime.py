"""Fetches PostgreSQL, PL/Python and the kernels' libraries from conda-forge."""

import asyncio
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from pg_spoor.base.errors import ServerError
from pg_spoor.base.progress import say

# A data directory opens only with the major version that made it.
POSTGRES_MAJOR = 18
# The versions that the tests run on.
PACKAGES = (
    f"postgresql =={POSTGRES_MAJOR}.4",
    f"postgresql-plpython =={POSTGRES_MAJOR}.4",
    "python ==3.14.8",
    "pgvector ==0.8.1",
    "numpy ==2.4.6",
    "scipy ==1.18.1",
    "numba ==0.65.1",
)


def ensure_runtime(prefix: Path, packages: Sequence[str] = PACKAGES) -> None:
    """Install `packages` under `prefix`, unless a finished install is there."""
    prefix = prefix.resolve()
    finished = prefix / ".finished"
    if finished.exists():
        return
    with FileLock(prefix.with_name(f"{prefix.name}.lock")):
        if finished.exists():
            return
        # Conda packages hold their own path, so they cannot be unpacked aside and renamed.
        shutil.rmtree(prefix, ignore_errors=True)
        say(f"Fetching {packages[0]} from conda-forge into {prefix} (once, up to 200 MB)")
        try:
            asyncio.run(_install(prefix, packages))
        except Exception as error:  # rattler's errors share no base class
            raise ServerError(
                f"could not fetch PostgreSQL from conda-forge: {error}\n"
                "Run the command again when the network is back, or pass --db for your own server."
            ) from error
        _precompile(prefix)
        # The umask of whoever installs must not lock the server's account out.
        subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
        finished.touch()


async def _install(prefix: Path, packages: Sequence[str]) -> None:
    import rattler

    # Beside the runtime, and not in the user's cache, so that one folder holds everything.
    cache = prefix.with_name("downloads")
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=True)


def _precompile(prefix: Path) -> None:
    """Write bytecode now: the server may not write here, and every backend imports these."""
    for library in prefix.glob("lib/python3.*"):
        if not library.is_symlink():
            command = [str(prefix / "bin/python"), "-I", "-m", "compileall", "-qq", "-j0"]
            subprocess.run([*command, "-x", r"/tests?/", library], check=False, capture_output=True)
