"""Writes the addresses to block: as a plain list, and as nginx and ipset read them."""

from collections.abc import Sequence
from pathlib import Path

# ipset refuses to create a set that exists with another limit, so this one must never change.
# It costs no memory.
MOST_ENTRIES = 2**31 - 1


def write(folder: Path, addresses: Sequence[str]) -> None:
    """Each file is replaced by a rename, so that no reader sees a part of one."""
    ipv4, ipv6 = ([each for each in addresses if (":" in each) == is_6] for is_6 in (False, True))
    for name, lines in {
        "block.txt": addresses,
        "block.nginx": [f"deny {each};" for each in addresses],
        "block.ipset": _swapped("spoor", "inet", ipv4) + _swapped("spoor6", "inet6", ipv6),
    }.items():
        draft = folder / f".{name}.new"
        draft.write_text("".join(f"{line}\n" for line in lines), "ascii", newline="\n")
        draft.replace(folder / name)


def _swapped(name: str, family: str, addresses: list[str]) -> list[str]:
    """Fills a second set, which then takes the place of the one in use."""
    shape = f"hash:ip family {family} maxelem {MOST_ENTRIES}"
    return [
        f"create {name} {shape} -exist",
        f"create {name}-new {shape} -exist",
        f"flush {name}-new",
        *(f"add {name}-new {each}" for each in addresses),
        f"swap {name}-new {name}",
        f"destroy {name}-new",
    ]
