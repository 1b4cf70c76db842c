"""A history as it stood some way into its journal, so that opening it replays only the rest.

It lies in the vault, and counts only if the journal still begins with the very bytes that it was made from.
"""

import contextlib
import sqlite3
import threading
import zlib
from functools import partial
from pathlib import Path
from typing import Any, get_args

import msgspec

from goalrun import __version__
from goalrun.errors import EnvironmentFaultError
from goalrun.records.history import Cycle, History, ModelCall, Trial
from goalrun.records.journal import Position
from goalrun.records.paged import PAGE, Paged

# An archive of another shape is passed over, and made again.
_SHAPE = repr(
    [__version__, PAGE, *(it.__struct_fields__ for it in (History, Cycle, Trial, ModelCall))]
)
_LISTS: dict[str, Any] = {
    name: get_args(kind)[0]
    for name, kind in History.__annotations__.items()
    if getattr(kind, "__origin__", None) is Paged
}
_HEAD = "head"
_UNUSABLE = (sqlite3.Error, zlib.error, msgspec.DecodeError)
_encode = msgspec.msgpack.Encoder(enc_hook=len).encode  # a list within a record is its length


class Head(msgspec.Struct):
    shape: str
    position: Position
    history: History


class Archive:
    """Any number of processes may read. Only the one that holds the campaign's lock saves."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._database: sqlite3.Connection | None = None
        self._turn = threading.Lock()
        self.lines = 0  # of the journal, in the head that is in use

    def head(self) -> Head | None:
        with contextlib.suppress(*_UNUSABLE):
            if self._database or self._path.exists():
                head = msgspec.msgpack.decode(
                    self._read(_HEAD, 0), type=Head, dec_hook=lambda _, length: Paged(length)
                )
                return head if head.shape == _SHAPE else None
        return None

    def back(self, history: History, stored: History) -> None:
        """Lets `history` read from here as much as `stored`, an earlier state of it, has."""
        for name in _LISTS:
            items: Paged[Any] = getattr(history, name)
            items.load = partial(self._page, history.trials, name)
            items.mark_stored(len(getattr(stored, name)))
        self.lines = stored.lines

    def save(self, history: History, position: Position) -> None:
        """Raises OSError, like any other record that is behind."""
        assert not history.open_cycle
        if not self.lines:
            self._discard()
        rows = [
            (name, number, zlib.compress(_encode(page), 1))
            for name in _LISTS
            for number, page in getattr(history, name).unstored()
        ]
        rows.append((_HEAD, 0, zlib.compress(_encode(Head(_SHAPE, position, history)), 1)))
        try:
            with self._turn, self._connection() as database:
                database.executemany("INSERT OR REPLACE INTO pages VALUES (?, ?, ?)", rows)
        except sqlite3.Error as error:
            raise OSError(f"{self._path}: {error}") from None
        self.back(history, history)

    def _page(self, trials: Paged[Trial], name: str, number: int) -> list[Any]:
        kind: Any = list[_LISTS[name]]  # type: ignore[valid-type]
        try:
            data = self._read(name, number)
            page: list[Any] = msgspec.msgpack.decode(data, type=kind, dec_hook=lambda *_: trials)
        except _UNUSABLE as error:
            raise EnvironmentFaultError(
                f"{self._path} cannot be read ({error}). Delete it and run this again: it is rebuilt "
                "from the journal."
            ) from None
        return page

    def _read(self, name: str, number: int) -> bytes:
        statement = "SELECT data FROM pages WHERE name = ? AND number = ?"
        with self._turn:
            rows = self._connection().execute(statement, (name, number)).fetchall()
        return zlib.decompress(rows[0][0] if rows else b"")

    def _connection(self) -> sqlite3.Connection:
        if not self._database:
            self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = 50;"
                "CREATE TABLE IF NOT EXISTS pages (name, number, data, PRIMARY KEY (name, number))"
            )
        return self._database

    def _discard(self) -> None:
        """What is there is damaged, or is another history's."""
        if self._database:
            self._database.close()
            self._database = None
        for ending in ("", "-wal", "-shm"):
            Path(f"{self._path}{ending}").unlink(missing_ok=True)
