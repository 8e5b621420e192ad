"""Copies some columns of a table from one server to another."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from psycopg import pq, sql

from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection, Row, rows, table_name, value
from pg_spoor.base.wording import counted

# Domains are resolved to what they are made of. Only names and labels are taken from the other
# server, never SQL, since the embedded one runs as a superuser.
COLUMNS = """
WITH RECURSIVE typed (attnum, type) AS (
    SELECT attnum, atttypid FROM pg_attribute
    WHERE attrelid = %(table)s::regclass AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype FROM typed JOIN pg_type t ON t.oid = type AND typtype = 'd'
)
SELECT attname AS name, ARRAY[nspname, typname]::text[] AS type, atttypmod AS modifier,
       EXISTS (SELECT FROM pg_constraint
               WHERE conrelid = attrelid AND contype = 'p' AND conkey = ARRAY[attnum]) AS is_key,
       collname = 'C' AS is_bytewise,
       CASE WHEN NOT collisdeterministic THEN coalesce(
           to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale', collcollate) END
           AS loose_locale
FROM typed JOIN pg_attribute USING (attnum) JOIN pg_type t ON t.oid = type AND typtype <> 'd'
JOIN pg_namespace n ON n.oid = typnamespace LEFT JOIN pg_collation c ON c.oid = attcollation
WHERE attrelid = %(table)s::regclass
ORDER BY attnum
"""
ENUM_LABELS = """
SELECT array_agg(enumlabel::text ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = %s::regtype
"""


def describe(conn: Connection, table: str) -> list[Row]:
    return rows(conn, COLUMNS, {"table": table})


def copy_in(
    remote: Connection,
    local: Connection,
    table: str,
    wanted: Collection[str],
    empty: Collection[str] = (),
) -> None:
    """Give `local` a table of the same name. The columns in `empty` exist there, but are NULL."""
    name = table_name(remote, table)
    columns = [each for each in describe(remote, table) if each["name"] in {*wanted, *empty}]
    filled = [column["name"] for column in columns if column["name"] in wanted]
    create_schema_of(local, table)
    _create(local, name, [_for_local(remote, local, column) for column in columns])
    copied = _pipe(remote, name, local, name, filled)
    if filled:
        say(f"Copied {counted(copied, 'row')} of {table} to this machine: {', '.join(filled)}")
    # An unnamed id is found as the primary key.
    for key in (each["name"] for each in columns if each["is_key"] and each["name"] in filled):
        add_key = sql.SQL("ALTER TABLE {} ADD PRIMARY KEY ({})")
        local.execute(add_key.format(name, sql.Identifier(key)))
    local.execute(sql.SQL("ANALYZE {}").format(name))


def copy_out(local: Connection, remote: Connection, table: str, draft: sql.Identifier) -> None:
    columns = describe(local, table)
    _create(remote, draft, columns)
    _pipe(local, table_name(local, table), remote, draft, [column["name"] for column in columns])


def schema_of(conn: Connection, table: str) -> str:
    schema: str = value(conn, "SELECT (pg_catalog.parse_ident(%s))[1]", [table])
    return schema


def create_schema_of(local: Connection, table: str) -> None:
    _create_schema(local, schema_of(local, table))


def _create_schema(local: Connection, schema: str) -> None:
    if not value(local, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = %s)", [schema]):
        local.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))


def copy_type(remote: Connection, local: Connection, schema: str, kind: str) -> bool:
    """Make an enum or citext on `local` if need be, and say whether it now has the type."""
    name = sql.Identifier(schema, kind)
    if value(local, "SELECT to_regtype(%s) IS NOT NULL", [name.as_string()]):
        return True
    if labels := value(remote, ENUM_LABELS, [name.as_string()]):
        listed = sql.SQL(", ").join(map(sql.Literal, labels))
        create = sql.SQL("CREATE TYPE {} AS ENUM ({})").format(name, listed)
    elif kind == "citext":
        create = sql.SQL("CREATE EXTENSION citext SCHEMA {}").format(sql.Identifier(schema))
    else:
        return False
    _create_schema(local, schema)
    local.execute(create)
    return True


def _for_local(remote: Connection, local: Connection, column: Row) -> Row:
    """Keep the types and collations that decide which values are equal. Others become text."""
    if not copy_type(remote, local, *column["type"]):
        return column | {"type": ["pg_catalog", "text"], "modifier": -1}
    if locale := column["loose_locale"]:
        collation = sql.Identifier("public", f"loose {locale}")
        if not value(local, "SELECT to_regcollation(%s) IS NOT NULL", [collation.as_string()]):
            create = "CREATE COLLATION {} (provider = icu, locale = {}, deterministic = false)"
            local.execute(sql.SQL(create).format(collation, locale))
        return column | {"collation": collation}
    return column


def _create(conn: Connection, table: sql.Identifier, columns: Sequence[Row]) -> None:
    declared = sql.SQL(", ").join(_declared(conn, column) for column in columns)
    conn.execute(sql.SQL("CREATE TABLE {} ({})").format(table, declared))


def _declared(conn: Connection, column: Row) -> sql.Composed:
    kind = sql.Identifier(*column["type"]).as_string()
    spelt = value(conn, "SELECT format_type(%s::regtype, %s)", [kind, column["modifier"]])
    declared = sql.SQL("{} {}").format(sql.Identifier(column["name"]), sql.SQL(spelt))
    collation = sql.Identifier("C") if column["is_bytewise"] else column.get("collation")
    return declared + sql.SQL(" COLLATE {}").format(collation) if collation else declared


@contextmanager
def _closed_if_stuck(*connections: Connection) -> Iterator[None]:
    """Ctrl-C just as a COPY starts leaves a connection that can be rolled back only by closing."""
    try:
        yield
    finally:
        for conn in connections:
            if conn.info.transaction_status == pq.TransactionStatus.ACTIVE:
                conn.close()


def _pipe(
    reader: Connection,
    source: sql.Identifier,
    writer: Connection,
    target: sql.Identifier,
    columns: Sequence[str],
) -> int:
    """As text, which every version of PostgreSQL reads alike."""
    if not columns:
        return 0
    listed = sql.SQL(", ").join(map(sql.Identifier, columns))
    read = sql.SQL("COPY (SELECT {} FROM {}) TO STDOUT").format(listed, source)
    write = sql.SQL("COPY {} ({}) FROM STDIN").format(target, listed)
    with _closed_if_stuck(reader, writer), reader.cursor() as reading, writer.cursor() as writing:
        with reading.copy(read) as lines, writing.copy(write) as sink:
            batch = bytearray()
            for line in lines:
                batch += line
                if len(batch) > 1 << 16:
                    sink.write(batch)
                    batch = bytearray()
            sink.write(batch)
        return writing.rowcount
