"""Columns as the bytes and text that the server sends and takes."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain

import numpy as np

from spoor_kernels.arrays import Array, Columns
from spoor_kernels.errors import BadData

# SQL type: its binary send function, and the same bytes as numpy sees them.
WIRE_FORMATS = {
    # Microseconds since 2000. They come first, so that SQL_TYPES ends up with bigint for int64.
    "timestamp": ("timestamp_send", ">i8"),
    "timestamptz": ("timestamptz_send", ">i8"),
    "boolean": ("boolsend", "?"),
    "smallint": ("int2send", ">i2"),
    "integer": ("int4send", ">i4"),
    "bigint": ("int8send", ">i8"),
    "real": ("float4send", ">f4"),
    "float8": ("float8send", ">f8"),
}
SQL_TYPES = {np.dtype(wire).newbyteorder("="): name for name, (_, wire) in WIRE_FORMATS.items()}
# A call of a send function costs more than its bytes. SQL type: how many values can share one,
# and how. A boolean needs none.
SHARED_SENDS = {
    "float8": (4, "lseg_send(lseg(point({}, {}), point({}, {})))"),
    "integer": (2, "int8send(({}::bigint << 32) | ({} & 4294967295))"),
    "boolean": (1, r"CASE {} WHEN true THEN E'\\001'::bytea WHEN false THEN E'\\000' END"),
}
# A signature, flags and an empty extension; and a count of -1 fields.
COPY_HEADER, COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def copy_data(columns: Sequence[Array], send_functions: Sequence[str]) -> bytes:
    """COPY's binary format: each row has a count of its fields, and each field a length."""
    fields, wires = [("count", ">i2")], dict(WIRE_FORMATS.values())
    for n, send in enumerate(send_functions):
        fields += [(f"length {n}", ">i4"), (f"value {n}", wires[send])]
    rows = np.empty(len(columns[0]), fields)
    rows["count"] = len(send_functions)
    for n, values in enumerate(columns):
        rows[f"length {n}"], rows[f"value {n}"] = rows.dtype[f"value {n}"].itemsize, values
    return b"".join([COPY_HEADER, rows.tobytes(), COPY_TRAILER])


def array_literal(values: Array) -> str:
    """Text, because PL/Python converts a list far more slowly than the server parses this."""
    if values.dtype.kind != "i" or len(values) < 500 or values.min() < 0:
        return "{" + str(values.tolist())[1:-1] + "}"
    # Four digits at a time from a table is several times as fast again. Blanks may lead a value.
    digits = len(str(values.max()))
    groups = (digits + 3) // 4
    cells = np.empty(len(values), [("digits", "S4", (groups,)), ("comma", "S1")])
    cells["comma"] = b","
    for group in reversed(range(groups)):
        higher = values // 10_000
        rows = values - higher * 10_000 + (higher == 0) * 10_000
        if group < groups - 1:
            rows += (values == 0) * 10_000
        cells["digits"][:, group], values = _digit_groups()[rows], higher
    # The server parses a blank as slowly as a digit, so those that all values have are cut off.
    text = cells.view(np.uint8).reshape(len(cells), -1)[:, -digits - 1 :].tobytes()
    return "{" + text[:-1].decode() + "}"


def unpack_array(sent: bytes, kind: str) -> Array:
    """The result of array_send on an array of one dimension and no NULLs."""
    wire = np.dtype(WIRE_FORMATS[kind][1])
    items = np.dtype([("size", ">i4"), ("value", wire)])
    dimensions, has_nulls = np.frombuffer(sent, ">i4", 2)
    if dimensions != 1 or has_nulls or (len(sent) - 20) % items.itemsize:
        raise BadData(f"expected a list of {kind} values without NULLs")
    return np.frombuffer(sent, items, offset=20)["value"].astype(wire.newbyteorder("="))


@cache
def _digit_groups() -> Array:
    """0000 to 9999; the same with leading blanks; and all blanks."""
    padded = [form % n for form in (b"%04d", b"%4d") for n in range(10_000)]
    return np.array([*padded, b"    "])


def travelling_together(columns: Mapping[str, tuple[str, str]]) -> list[list[str]]:
    groups: list[list[str]] = []
    for kind, (size, _) in SHARED_SENDS.items():
        names = [name for name in columns if columns[name][1] == kind]
        groups += [names[start : start + size] for start in range(0, len(names) - size + 1, size)]
    together = set(chain(*groups))
    return groups + [[name] for name in columns if name not in together]


def packed(group: list[tuple[str, str]]) -> str:
    sql, kind = group[0]
    if kind in SHARED_SENDS and len(group) == SHARED_SENDS[kind][0]:
        return SHARED_SENDS[kind][1].format(*(f"({sql})::{kind}" for sql, _ in group))
    if kind.endswith("text"):  # No text holds a zero byte.
        return rf"convert_to(({sql})::text, 'UTF8') || E'\\000'::bytea"
    return f"{WIRE_FORMATS[kind][0]}(({sql})::{kind})"


def unpack(names: list[str], packed: bytes, kind: str, size: int) -> Columns:
    if kind == "joined text":
        joined = np.frombuffer(packed, np.uint8)
        if len(joined) - np.count_nonzero(joined) != size:
            raise BadData(f"{names[0]} is NULL in some rows")
        return {names[0]: joined}
    if kind == "text":
        values = np.array(packed.split(b"\0")[:-1], object)
    else:
        values = np.frombuffer(packed, WIRE_FORMATS[kind][1])
    # string_agg skips NULLs, which would shift this column against the others.
    if len(values) != size * len(names):
        raise BadData(f"{' or '.join(names)} is NULL in some rows")
    native = values.dtype.newbyteorder("=")
    return {name: values[n :: len(names)].astype(native) for n, name in enumerate(names)}
