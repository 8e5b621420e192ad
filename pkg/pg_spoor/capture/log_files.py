"""Follows the files of a server's logging collector over a connection."""

import re
from collections.abc import Iterator

from pg_spoor.base.queries import Connection, rows

CHUNK_BYTES = 4 << 20
SUFFIXES = {"csvlog": ".csv", "jsonlog": ".json"}
# The line break before a record, by log_destination.
RECORD_START = {
    "stderr": re.compile(rb"\n(?=[^\t])"),
    "csvlog": re.compile(rb"\n(?=\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} )"),
    "jsonlog": re.compile(rb"\n(?=\{)"),
}
LISTING = "SELECT name, size FROM pg_ls_logdir() WHERE name ~ %s ORDER BY modification, name"
READ = "SELECT pg_read_binary_file(current_setting('log_directory') || '/' || %s, %s, %s, TRUE)"


class LogFiles:
    """Gives what is added to the log from now on, whichever files it goes to."""

    def __init__(self, conn: Connection, file_names: str, destination: str) -> None:
        """`file_names` is log_filename. Other servers' logs may lie in the same folder."""
        if suffix := SUFFIXES.get(destination):
            file_names = file_names.removesuffix(".log") + suffix
        self._conn, self._record_start = conn, RECORD_START[destination]
        self._pattern = f"^{'[-+:0-9A-Za-z]+'.join(map(re.escape, re.split('%.', file_names)))}$"
        self._read_up_to = self._sizes()

    def news(self) -> Iterator[bytes]:
        sizes = self._sizes()
        # A listing takes time, so it may show a new file but not the last lines of the old one.
        if sum(size != self._read_up_to.get(name) for name, size in sizes.items()) > 1:
            sizes = {name: size for name, size in self._sizes().items() if name in sizes}
        for name, size in sizes.items():
            start = self._read_up_to.get(name, 0)
            was_truncated = size < start
            for offset in range(0 if was_truncated else start, size, CHUNK_BYTES):
                place = [name, offset, min(CHUNK_BYTES, size - offset)]
                for (data,) in self._conn.execute(READ, place, binary=True):
                    yield data or b""
            self._read_up_to[name] = size

    def whole_records(self, data: bytes) -> bytes:
        """The data without its last record, which may be cut off."""
        return data[: max((found.end() for found in self._record_start.finditer(data)), default=0)]

    def _sizes(self) -> dict[str, int]:
        return {row["name"]: row["size"] for row in rows(self._conn, LISTING, [self._pattern])}
