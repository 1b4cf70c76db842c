"""The append-only, hash-chained record from which everything else is derived.

A line is {"hash":"H","entry":E}, where H is the SHA-256 of the previous H followed by E's bytes.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from goalrun.errors import EnvironmentFaultError, UsageError, VoidError
from goalrun.records.events import FORMAT, Event, Opened

_BEFORE_HASH, _BEFORE_ENTRY, _AFTER_ENTRY = b'{"hash":"', b'","entry":', b"}\n"
_HASH = slice(len(_BEFORE_HASH), len(_BEFORE_HASH) + 64)
_ENTRY = slice(_HASH.stop + len(_BEFORE_ENTRY), -len(_AFTER_ENTRY))


class Entry(msgspec.Struct):
    time: float
    event: Event


class Anchor(msgspec.Struct, frozen=True):
    """A place in the chain. The vault keeps one, so a journal cannot be rewritten unnoticed."""

    lines: int
    hash: str


_decode = msgspec.json.Decoder(Entry).decode


def _line(previous: bytes, entry: bytes) -> bytes:
    link = hashlib.sha256(previous + entry).hexdigest().encode()
    return b"".join((_BEFORE_HASH, link, _BEFORE_ENTRY, entry, _AFTER_ENTRY))


class Journal:
    """Any number of processes may read. Only the one that holds the campaign's lock appends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._hashes = bytearray()
        self._offset = 0
        self._fd: int | None = None

    @property
    def anchor(self) -> Anchor:
        return Anchor(len(self._hashes) // 64, self._hashes[-64:].decode())

    def holds(self, anchor: Anchor) -> bool:
        return self._hashes[(anchor.lines - 1) * 64 : anchor.lines * 64].decode() == anchor.hash

    def read_new(self) -> Iterator[Entry]:
        """Stops before a last line that is torn or still being written."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                if _line(bytes(self._hashes[-64:]), line[_ENTRY]) != line:
                    raise self.damaged(f"line {self.anchor.lines + 1} has been altered or damaged")
                try:
                    entry = _decode(line[_ENTRY])
                except msgspec.DecodeError as error:
                    raise self.damaged(f"line {self.anchor.lines + 1}: {error}") from None
                if isinstance(entry.event, Opened) and entry.event.format > FORMAT:
                    raise UsageError(f"{self.path} is from a later goalrun. Upgrade goalrun.")
                self._advance(line)
                yield entry

    def append(self, event: Event) -> Entry:
        """Survives `kill -9` at once, and a power cut after `sync`."""
        if self._fd is None:
            self.path.parent.mkdir(exist_ok=True)
            self._fd = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o644)
            os.ftruncate(self._fd, self._offset)  # drops a torn last line
        entry = Entry(round(time.time(), 3), event)
        line = _line(bytes(self._hashes[-64:]), msgspec.json.encode(entry))
        written = 0
        while written < len(line):
            written += os.pwrite(self._fd, line[written:], self._offset + written)
        self._advance(line)
        return entry

    def sync(self) -> None:
        if self._fd is not None:
            os.fsync(self._fd)
            if not os.fstat(self._fd).st_nlink:
                raise EnvironmentFaultError(
                    f"{self.path} was deleted during the run. Run this again to begin a new "
                    "history from the working solution."
                )

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def damaged(self, how: str) -> VoidError:
        return VoidError(
            f"The history is void: {self.path}: {how}. Restore it from a backup, or delete "
            ".goalrun/ to begin a new history from the working solution."
        )

    def _advance(self, line: bytes) -> None:
        self._hashes += line[_HASH]
        self._offset += len(line)
