"""Versions of a solution: immutable, and named by their content."""

import difflib
import hashlib
import sqlite3
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

import msgspec

from goalrun.errors import EnvironmentFaultError, UsageError, VoidError
from goalrun.storage.trees import digest_of

Kind = Literal["file", "executable", "link", "special"]


@dataclass(frozen=True)
class File:
    data: bytes  # a link's target
    kind: Kind = "file"

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def text(self) -> str | None:
        """With plain line ends. None for anything but a UTF-8 file."""
        if self.kind in ("link", "special") or b"\0" in self.data:
            return None
        try:
            return self.data.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            return None


@dataclass(frozen=True)
class Snapshot:
    files: Mapping[str, File]  # by path from the campaign's folder

    @cached_property
    def manifest(self) -> dict[str, str]:
        return {path: f"{file.kind} {file.checksum}" for path, file in self.files.items()}

    @cached_property
    def hash(self) -> str:
        return digest_of(self.manifest)

    @cached_property
    def texts(self) -> dict[str, str]:
        return {path: it.text for path, it in sorted(self.files.items()) if it.text is not None}

    def with_text(self, path: str, text: str) -> "Snapshot":
        """Keeps the file's run bit and its kind of line end."""
        old = self.files.get(path, File(b""))
        if text == old.text:
            return self
        if b"\r\n" in old.data:
            text = text.replace("\n", "\r\n")
        return Snapshot({**self.files, path: File(text.encode(errors="replace"), old.kind)})

    def without(self, other: "Snapshot") -> "Snapshot":
        """The files that `other` lacks, or has in another version."""
        return Snapshot({at: it for at, it in self.files.items() if other.files.get(at) != it})

    def diff_from(self, parent: "Snapshot") -> str:
        lines: list[str] = []
        for path in sorted(parent.files.keys() | self.files.keys()):
            before, after = parent.files.get(path, File(b"")), self.files.get(path, File(b""))
            if before.text is not None and after.text is not None and before.text != after.text:
                old, new = before.text.splitlines(), after.text.splitlines()
                lines += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm="")
            elif parent.files.get(path) != self.files.get(path):
                lines.append(f"{path} differs")
        return "\n".join(lines)


class SnapshotStore:
    """One SQLite file, so that thousands of small versions do not each cost a disk block."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files = WeakValueDictionary[str, File]()
        self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
        self._execute("PRAGMA journal_mode = WAL")
        self._execute("PRAGMA synchronous = NORMAL")
        self._execute("CREATE TABLE IF NOT EXISTS objects (hash BLOB PRIMARY KEY, data BLOB)")

    def put(self, snapshot: Snapshot, known: Snapshot | None = None) -> str:
        """`known` is a stored snapshot, whose files need not be stored again."""
        for path, file in snapshot.files.items():
            if not known or known.files.get(path) != file:
                self._put(file.checksum, file.data)
        self._put(snapshot.hash, msgspec.json.encode(snapshot.manifest, order="sorted"))
        return snapshot.hash

    def get(self, name: str) -> Snapshot:
        try:
            manifest = msgspec.json.decode(self._get(name), type=dict[str, str])
        except msgspec.DecodeError:
            raise UsageError(f"{name} is not the hash of a solution.") from None
        return Snapshot({path: self._file(entry) for path, entry in manifest.items()})

    def complete(self, prefix: str) -> list[str]:
        bounds = [bytes.fromhex(prefix.ljust(64, digit)) for digit in "0f"]
        rows = self._execute("SELECT hash FROM objects WHERE hash BETWEEN ? AND ?", *bounds)
        return [row[0].hex() for row in rows]

    def sync(self) -> None:
        """Makes everything stored so far survive a power cut."""
        self._execute("PRAGMA wal_checkpoint(FULL)")

    def close(self) -> None:
        self._database.close()

    def _file(self, entry: str) -> File:
        """Versions of a large solution share the files that they have in common."""
        if not (file := self._files.get(entry)):
            kind, checksum = entry.split()
            file = self._files[entry] = File(self._get(checksum), msgspec.convert(kind, Kind))
        return file

    def _put(self, name: str, data: bytes) -> None:
        statement = "INSERT OR IGNORE INTO objects VALUES (?, ?)"
        self._execute(statement, bytes.fromhex(name), zlib.compress(data, 3))

    def _get(self, name: str) -> bytes:
        for (stored,) in self._execute(
            "SELECT data FROM objects WHERE hash = ?", bytes.fromhex(name)
        ):
            try:
                data = zlib.decompress(stored)
            except zlib.error:
                break
            if hashlib.sha256(data).hexdigest() == name:
                return data
        raise VoidError(
            f"The stored solution {name[:12]} is missing from {self._path} or damaged. "
            "Restore that file from a backup, or delete .goalrun/ to begin a new history."
        )

    def _execute(self, statement: str, *values: bytes) -> list[tuple[bytes, ...]]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise EnvironmentFaultError(f"{self._path} cannot be used: {error}.") from None
