"""Writes the addresses to block: as a plain list, and as nginx and ipset read them."""

import ipaddress
from collections.abc import Sequence
from pathlib import Path

SETS = {4: ("spoor", "inet"), 6: ("spoor6", "inet6")}
SMALLEST_SET = 65_536


def write(folder: Path, addresses: Sequence[str]) -> None:
    ipset = []
    for version, (name, family) in SETS.items():
        members = [each for each in addresses if ipaddress.ip_address(each).version == version]
        size = SMALLEST_SET * (1 + len(members) // SMALLEST_SET)
        ipset += [f"create {name} hash:ip family {family} maxelem {size}", f"flush {name}"]
        ipset += [f"add {name} {each}" for each in members]
    for name, lines in {
        "block.txt": addresses,
        "block.nginx": [f"deny {each};" for each in addresses],
        "block.ipset": ipset,
    }.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "ascii", newline="\n")
