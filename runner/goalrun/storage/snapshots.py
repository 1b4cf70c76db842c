"""Versions of a solution: immutable, and named by their content."""

import contextlib
import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from goalrun.diffing import unified_diff
from goalrun.errors import EnvironmentFaultError, UsageError, VoidError
from goalrun.storage.trees import digest_of

Kind = Literal["file", "executable", "link", "special"]

_KEY_DIGITS = 32  # of a hash. What is read is still held against all of it.
_WINDOW = 2**15  # zlib's
_WORTH_A_BASE = 0.9  # of its size
_MOST_RECENT = 10_000
# An object that is stored whole stays so, and one that is to be a base becomes so.
_PUT = """
    INSERT INTO objects (hash, base, data) VALUES (?, (SELECT id FROM objects WHERE hash = ?), ?)
    ON CONFLICT (hash) DO UPDATE SET base = NULL, data = excluded.data
    WHERE excluded.base IS NULL AND base IS NOT NULL"""
_GET = """
    SELECT own.data, base.data FROM objects AS own LEFT JOIN objects AS base ON base.id = own.base
    WHERE own.hash BETWEEN ? AND ?"""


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
                lines += unified_diff(before.text.splitlines(), after.text.splitlines(), path)
            elif parent.files.get(path) != self.files.get(path):
                lines.append(f"{path} differs")
        return "\n".join(lines)


def _key(name: str) -> bytes:
    return bytes.fromhex(name[:_KEY_DIGITS])


class _Base(NamedTuple):
    name: bytes
    data: bytes
    stored_size: int


class SnapshotStore:
    """One SQLite file, so that thousands of small versions do not each cost a disk block.

    A small object is compressed against an earlier version at its path, which is itself stored whole.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files = WeakValueDictionary[str, File]()
        self._bases: dict[str, _Base] = {}
        self._recent: set[str] = set()
        self._database = sqlite3.connect(path, timeout=60, isolation_level="IMMEDIATE")
        self._execute("PRAGMA journal_mode = WAL")
        self._execute("PRAGMA synchronous = NORMAL")
        self._execute(
            "CREATE TABLE IF NOT EXISTS objects "
            "(id INTEGER PRIMARY KEY, hash BLOB UNIQUE, base INTEGER, data BLOB)"
        )

    def put(self, snapshot: Snapshot, known: Snapshot | None = None) -> str:
        """`known` is a stored snapshot, whose files need not be stored again."""
        if snapshot.hash in self._recent:
            return snapshot.hash
        files = (snapshot.without(known) if known else snapshot).files
        manifest = msgspec.json.encode(snapshot.manifest, order="sorted")
        objects = {it.checksum: (path, it.data) for path, it in files.items()}
        objects[snapshot.hash] = (f"/{min(snapshot.files, default='')}", manifest)
        try:
            rows = [self._row(at, *it) for at, it in objects.items() if at not in self._recent]
            with self._database:
                self._database.executemany(_PUT, rows)
        except BaseException as error:
            self._bases.clear()  # they may not have been stored
            if isinstance(error, sqlite3.Error):
                raise self._unusable(error) from None
            raise
        if len(self._recent) > _MOST_RECENT:
            self._recent.clear()
        self._recent.update(objects)
        return snapshot.hash

    def get(self, name: str) -> Snapshot:
        try:
            manifest = msgspec.json.decode(self._get(name), type=dict[str, str])
        except msgspec.DecodeError:
            raise UsageError(f"{name} is not the hash of a solution.") from None
        return Snapshot({path: self._file(entry) for path, entry in manifest.items()})

    def complete(self, prefix: str) -> list[str]:
        bounds = [_key(prefix.ljust(_KEY_DIGITS, digit)) for digit in "0f"]
        names = (hashlib.sha256(it).hexdigest() for it in self._between(*bounds))
        return [it for it in names if it.startswith(prefix)]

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

    def _row(self, name: str, path: str, data: bytes) -> tuple[bytes, bytes | None, bytes]:
        key = _key(name)
        if len(data) > _WINDOW:
            return key, None, zlib.compress(data, 3)
        if base := self._bases.get(path):
            packer = zlib.compressobj(6, memLevel=4, zdict=base.data)
            packed = packer.compress(data) + packer.flush()
            if len(packed) < _WORTH_A_BASE * base.stored_size:
                return key, base.name, packed
        packed = zlib.compress(data, 3)
        self._bases[path] = _Base(key, data, len(packed))
        return key, None, packed

    def _between(self, low: bytes, high: bytes) -> Iterator[bytes]:
        for stored, base in self._execute(_GET, low, high):
            with contextlib.suppress(zlib.error):
                unpacker = zlib.decompressobj(zdict=zlib.decompress(base) if base else b"")
                yield unpacker.decompress(stored)

    def _get(self, name: str) -> bytes:
        for data in self._between(_key(name), _key(name)):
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
            raise self._unusable(error) from None

    def _unusable(self, error: sqlite3.Error) -> EnvironmentFaultError:
        return EnvironmentFaultError(
            f"{self._path} cannot be used: {error}. If its disk is full, make room. Then run the "
            "same command to resume."
        )
