"""The DuckDB tables, queried in memory and published as a whole new file.

So a query never waits for a run, and a notebook that holds the file open never delays one. Both begin
from the rows of the last file, if the vault's receipt shows that it is still the one that was published.
"""

import contextlib
import hashlib
import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from duckdb import DuckDBPyConnection as Database

from goalrun.campaign import Campaign
from goalrun.errors import UsageError
from goalrun.records.journal import Line
from goalrun.records.tables import TABLES, Row, cycle_row, rows_from, settled_rows
from goalrun.records.views import VIEWS
from goalrun.storage import vault as vaults
from goalrun.storage.holding import scratch

_CHANGES = ("INSERT", "UPDATE", "DELETE", "DROP", "ALTER")
_PADDED_EVERY = 100_000  # rows; a row group has 122,880
_ROWS_AT_ONCE = 2000
_WORTH_REUSING = 1000  # trials


class _Receipt(msgspec.Struct):
    line: Line  # the journal's last
    rows: dict[str, int]  # that can no longer change
    columns: dict[str, dict[str, str]]
    size: int
    checksum: str


class Results:
    def __init__(self, campaign: Campaign) -> None:
        self._history, self._journal = campaign.history, campaign.journal
        self._path = campaign.state / "results.duckdb"
        self._receipt = campaign.vault.checkout / "results.json"
        self._ruled: set[int] = set()

    def query(self, statement: str, *values: object) -> list[dict[str, Any]]:
        database = self._whole
        try:
            if any(it.type.name in _CHANGES for it in database.extract_statements(statement)):
                raise UsageError("The results are derived from the journal, and can only be read.")
            cursor = database.execute(statement, values)
            names = [column[0] for column in cursor.description] if cursor else []
            if len(set(names)) < len(names):
                raise UsageError("Two columns of the query have one name. Rename one with AS.")
            return (
                [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []
            )
        except duckdb.Error as error:
            raise UsageError(f"{error}\nThe tables are {', '.join([*TABLES, *VIEWS])}.") from None

    def about_cycles(self, numbers: Iterable[int], statement: str) -> list[tuple[Any, ...]]:
        """For the rules, whose `cycles` is only sure to hold the rows that they name."""
        history, new = self._history, [it for it in numbers if it not in self._ruled]
        _insert(self._for_rules, "cycles", (cycle_row(history.cycles[it], history) for it in new))
        self._ruled.update(new)
        return self._for_rules.execute(statement).fetchall()

    def publish(self) -> None:
        with scratch(self._path.parent) as folder:
            self._publish_through(folder / self._path.name)

    def _publish_through(self, draft: Path) -> None:
        line, rows = self._journal.last_line, settled_rows(self._history)
        try:
            with contextlib.closing(_with_tables(TABLES)) as database:
                sources = dict(self._sources(database))
                # The old storage version is the one that DuckDB 1.x clients can open.
                database.execute(f"ATTACH {_quoted(draft)} AS file (STORAGE_VERSION 'v1.0.0')")
                _add_views(database)
                database.execute("COPY FROM DATABASE memory TO file (SCHEMA)")
                for table, source in sources.items():
                    ((count,),) = database.execute(f"SELECT count(*) FROM {source}").fetchall()
                    database.execute(_copying(source, table, count))
                database.execute("DETACH file")
        except duckdb.Error as error:
            raise OSError(str(error)) from None
        if rows["trials"] >= _WORTH_REUSING:
            receipt = _Receipt(line, rows, TABLES, draft.stat().st_size, _checksum(draft))
            vaults.save(self._receipt, receipt)
        # A notebook's, which fits the old file only.
        Path(f"{self._path}.wal").unlink(missing_ok=True)
        draft.replace(self._path)

    @cached_property
    def _for_rules(self) -> Database:
        return _with_tables(["cycles"])

    @cached_property
    def _whole(self) -> Database:
        """As the history stands at the first query."""
        database = _with_tables(TABLES)
        for table, source in dict(self._sources(database)).items():
            if source != table:
                database.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {source}")
        database.execute("DETACH DATABASE IF EXISTS earlier")
        _add_views(database)
        return database

    def _sources(self, database: Database) -> Iterator[tuple[str, str]]:
        """Loads what the last file lacks, and gives each table with SQL for all of its rows."""
        known = self._attach_earlier(database)
        for table in TABLES:
            count = known.get(table, 0)
            _insert(database, table, rows_from(self._history, table, count))
            settled = f" WHERE trial < {count}" * (table == "trials")
            both = f"(FROM earlier.{table}{settled} UNION ALL FROM memory.{table})"
            yield table, both if count else table

    def _attach_earlier(self, database: Database) -> dict[str, int]:
        """A private copy, so that the bytes which are checked are the bytes which are read."""
        with contextlib.suppress(OSError, UsageError):
            if (
                (receipt := vaults.load(self._receipt, _Receipt))
                and receipt.columns == TABLES
                and self._journal.has(receipt.line)
                and self._path.stat().st_size == receipt.size
            ):
                with scratch(self._receipt.parent) as folder:
                    shutil.copyfile(self._path, copy := folder / "earlier.duckdb")
                    if _checksum(copy) == receipt.checksum:
                        database.execute(f"ATTACH {_quoted(copy)} AS earlier (READ_ONLY)")
                        return receipt.rows
        return {}


def _with_tables(names: Iterable[str]) -> Database:
    no_downloads = {"autoinstall_known_extensions": False, "allow_community_extensions": False}
    database = duckdb.connect(config={**no_downloads, "threads": 1})
    for table in names:
        columns = ", ".join(f"{name} {kind}" for name, kind in TABLES[table].items())
        database.execute(f"CREATE TABLE {table} ({columns})")
    return database


def _add_views(database: Database) -> None:
    database.execute(";".join(f"CREATE VIEW {name} AS {it}" for name, it in VIEWS.items()))


def _insert(database: Database, table: str, rows: Iterator[Row]) -> None:
    # As one JSON value: binding rows one by one is far slower.
    columns = TABLES[table]
    while objects := [dict(zip(columns, it, strict=True)) for it in islice(rows, _ROWS_AT_ONCE)]:
        database.execute(
            f"INSERT INTO {table} SELECT unnest(it) FROM (SELECT unnest(from_json(?, ?)) AS it)",
            [msgspec.json.encode(value).decode() for value in (objects, [columns])],
        )


def _copying(source: str, table: str, rows: int) -> str:
    """DuckDB 2 writes a list or map column with no element in a way that 1.0 cannot read.

    A row with an element in each, written into every row group and then deleted, prevents that.
    """
    columns = TABLES[table]
    filled = {"]": "[0]", ")": "MAP {'': 0}"}
    if not rows or not any(kind[-1] in filled for kind in columns.values()):
        return f"INSERT INTO file.{table} FROM {source}"
    padding = ", ".join(f"{filled.get(kind[-1], 'NULL')}::{kind}" for kind in columns.values())
    parts = (
        f"(FROM {source} LIMIT {_PADDED_EVERY} OFFSET {start}) UNION ALL SELECT {padding}"
        for start in range(0, rows + 1, _PADDED_EVERY)
    )
    return (
        f"INSERT INTO file.{table} {' UNION ALL '.join(parts)};"
        f"DELETE FROM file.{table} WHERE {next(iter(columns))} IS NULL"
    )


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
