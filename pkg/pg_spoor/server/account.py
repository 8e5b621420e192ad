"""The operating-system account that the embedded server runs as."""

import os
import pwd
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pg_spoor.base.errors import ServerError

SERVICE_ACCOUNT = "pg_spoor"


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int

    @property
    def is_caller(self) -> bool:
        return self.uid == os.geteuid()

    def run(self, command: list[str | Path], programs: Path) -> subprocess.CompletedProcess[str]:
        """Run with a clean environment: PL/Python would adopt a virtual environment on PATH."""
        return subprocess.run(
            command,
            env={"PATH": f"{programs}:/usr/bin:/bin", "LC_ALL": "C"},
            cwd="/",
            user=None if self.is_caller else self.uid,
            group=None if self.is_caller else self.gid,
            extra_groups=None if self.is_caller else [],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )

    def claim(self, folder: Path) -> None:
        """Make `folder` exist, private to this account."""
        try:
            folder.mkdir(mode=0o700)
            os.chown(folder, self.uid, self.gid)
        except FileExistsError:
            found = folder.lstat()
            if found.st_uid != self.uid or not stat.S_ISDIR(found.st_mode):
                raise ServerError(f"{folder} belongs to another account") from None
        folder.chmod(0o700)

    def admit(self, home: Path) -> None:
        """Let this account pass through `home`. Folders above it are not ours to open."""
        if self.is_caller:
            return
        home.chmod(home.stat().st_mode | stat.S_IXOTH)
        for folder in reversed(home.parents):
            if self.run(["test", "-x", folder], Path("/usr/bin")).returncode:
                raise ServerError(
                    f"PostgreSQL cannot run as root, and the account that it runs as cannot enter "
                    f"{folder}. Set SPOOR_HOME to a folder outside it."
                )


def server_account() -> Account:
    """The caller or, since PostgreSQL refuses root, an account that nothing else shares."""
    if os.geteuid() != 0:
        return Account(os.geteuid(), os.getegid())
    name = os.environ.get("SPOOR_SERVER_USER", SERVICE_ACCOUNT)
    if name == SERVICE_ACCOUNT and name not in {entry.pw_name for entry in pwd.getpwall()}:
        subprocess.run(
            f"useradd --system --no-create-home --shell /bin/false {SERVICE_ACCOUNT}",
            shell=True,
            env={"PATH": "/usr/sbin:/sbin"},
            capture_output=True,
            check=False,
        )
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        raise ServerError(
            f"PostgreSQL cannot run as root, and there is no account {name!r} to run it as. "
            "Set SPOOR_SERVER_USER to an account that exists."
        ) from None
    return Account(entry.pw_uid, entry.pw_gid)
