"""The append-only, hash-chained record from which everything else is derived.

A line is {"hash":"H","entry":E}, where H begins the SHA-256 of the previous H followed by E's bytes.
Anyone can add to such a chain, so E ends in a "mac" that takes the vault's secret to make.
"""

import base64
import hashlib
import hmac
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import msgspec

from goalrun.errors import EnvironmentFaultError, UsageError, VoidError
from goalrun.records.events import FORMAT, Event, Opened

_DIGITS = 48  # of a hash: 192 bits are ample, and a small trial has three lines
_BEFORE_HASH, _BEFORE_ENTRY, _AFTER_ENTRY = b'{"hash":"', b'","entry":', b"}\n"
_HASH = slice(len(_BEFORE_HASH), len(_BEFORE_HASH) + _DIGITS)
_ENTRY = slice(_HASH.stop + len(_BEFORE_ENTRY), -len(_AFTER_ENTRY))
_BEFORE_MAC, _MAC_LENGTH, _AFTER_MAC = b',"mac":"', 10, b'"}'


class Entry(msgspec.Struct, omit_defaults=True):
    time: float
    event: Event
    offset: int = 0  # of its line, and not stored in it


class Anchor(msgspec.Struct, frozen=True):
    """A place in the chain. The vault keeps one, so a journal cannot be rewritten unnoticed."""

    lines: int
    hash: str


class Line(msgspec.Struct, frozen=True):
    offset: int
    hash: str


class Segment(msgspec.Struct, frozen=True):
    start: int
    stop: int
    digest: bytes


class Position(msgspec.Struct, frozen=True):
    """How far a journal has been read and found sound."""

    offset: int
    last_offset: int
    segments: list[Segment]  # every byte so far
    skipped: int  # lines before the first of `hashes`
    hashes: bytes


_CHUNK = 2**18
_SEGMENT = 2**23  # bytes; several are hashed at once
_decode = msgspec.json.Decoder(Entry).decode


def _line(previous: bytes, entry: bytes) -> bytes:
    link = hashlib.sha256(previous + entry).hexdigest()[:_DIGITS].encode()
    return b"".join((_BEFORE_HASH, link, _BEFORE_ENTRY, entry, _AFTER_ENTRY))


def _signed(previous: bytes, entry: bytes, key: bytes) -> bytes:
    mac = base64.b64encode(hmac.digest(key, previous + entry, "sha256"))[:_MAC_LENGTH]
    return b"".join((entry[:-1], _BEFORE_MAC, mac, _AFTER_MAC))


class Journal:
    """Any number of processes may read. Only the one that holds the campaign's lock appends."""

    def __init__(self, path: Path, key: Callable[[], bytes] = bytes) -> None:
        """One that is only read through needs no key."""
        self.path = path
        self._key = cache(key)
        self._hashes = bytearray()  # from the last anchor on
        self._skipped = 0
        self._offset = self._last_offset = 0
        self._segments: list[Segment] = []
        self._digest = hashlib.sha256()  # of what follows them
        self._fd: int | None = None

    @property
    def anchor(self) -> Anchor:
        return Anchor(self._skipped + len(self._hashes) // _DIGITS, self._last_hash.decode())

    @property
    def position(self) -> Position:
        segments, hashes = [*self._segments, self._last_segment], bytes(self._hashes)
        return Position(self._offset, self._last_offset, segments, self._skipped, hashes)

    @property
    def _last_hash(self) -> bytes:
        return bytes(self._hashes[-_DIGITS:])

    @property
    def _last_segment(self) -> Segment:
        start = self._segments[-1].stop if self._segments else 0
        return Segment(start, self._offset, self._digest.digest())

    @property
    def last_line(self) -> Line:
        return Line(self._last_offset, self.anchor.hash)

    def has(self, line: Line) -> bool:
        """Among those that have been read, and so with all the lines that came before it."""
        return (
            line.offset < self._offset and self._line_at(line.offset)[_HASH] == line.hash.encode()
        )

    def holds(self, anchor: Anchor) -> bool:
        """Anchors only move forward, so the hashes before one that it holds are forgotten."""
        place = (anchor.lines - 1 - self._skipped) * _DIGITS
        if place < 0 or self._hashes[place : place + _DIGITS].decode() != anchor.hash:
            return anchor == Anchor(0, "")
        self._hashes, self._skipped = self._hashes[place:], anchor.lines - 1
        return True

    def has_signed_end(self) -> bool:
        """The last line vouches for all before it. It must come after an anchor that was held."""
        previous = bytes(self._hashes[-2 * _DIGITS : -_DIGITS])
        line = self._line_at(self._last_offset)
        entry = line[_ENTRY].rpartition(_BEFORE_MAC)[0] + b"}"
        expected = _line(previous, _signed(previous, entry, self._key()))
        return expected[_HASH] == self._last_hash

    def skip_to(self, position: Position) -> bool:
        """Only if no byte before it has changed. Hashing them is far quicker than reading the lines."""
        if not self.path.exists():
            return False
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            digests = list(threads.map(self._hashed, position.segments))
        if [it.digest() for it in digests] != [it.digest for it in position.segments]:
            return False
        self._offset, self._last_offset = position.offset, position.last_offset
        self._segments, self._digest = position.segments[:-1], digests[-1]
        self._skipped, self._hashes = position.skipped, bytearray(position.hashes)
        return True

    def event_at(self, offset: int) -> Event:
        """Of a line that has been read before."""
        try:
            return _decode(self._line_at(offset)[_ENTRY]).event
        except msgspec.DecodeError:
            raise self.damaged("it was changed while it was being read") from None

    def read_new(self) -> Iterator[Entry]:
        """Stops before a last line that is torn or still being written."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                if _line(self._last_hash, line[_ENTRY]) != line:
                    raise self.damaged(f"line {self.anchor.lines + 1} has been altered or damaged")
                try:
                    entry = _decode(line[_ENTRY])
                except msgspec.DecodeError as error:
                    raise self.damaged(f"line {self.anchor.lines + 1}: {error}") from None
                if isinstance(entry.event, Opened) == bool(self._offset):
                    raise self.damaged(f"line {self.anchor.lines + 1} is out of place")
                if isinstance(entry.event, Opened) and entry.event.format > FORMAT:
                    raise UsageError(f"{self.path} is from a later goalrun. Upgrade goalrun.")
                self._advance(line, entry)
                yield entry

    def append(self, event: Event) -> Entry:
        """Survives `kill -9` at once, and a power cut after `sync`."""
        fd = self._open()
        entry = Entry(round(time.time(), 3), event)
        previous = self._last_hash
        line = _line(previous, _signed(previous, msgspec.json.encode(entry), self._key()))
        written = 0
        while written < len(line):
            written += os.pwrite(fd, line[written:], self._offset + written)
        self._advance(line, entry)
        return entry

    def sync(self) -> None:
        if self._offset:  # also what a killed command wrote
            os.fsync(fd := self._open())
            if not os.fstat(fd).st_nlink:
                raise EnvironmentFaultError(
                    f"{self.path} was deleted during the run. Run this again to begin a new "
                    "history from the working solution."
                )

    def _open(self) -> int:
        if self._fd is None:
            self.path.parent.mkdir(exist_ok=True)
            self._fd = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o644)
            os.ftruncate(self._fd, self._offset)  # drops a torn last line
        return self._fd

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def damaged(self, how: str) -> VoidError:
        return VoidError(
            f"The history is void: {self.path}: {how}. Restore it from a backup, which must go to a "
            "new folder if it is older, or delete .goalrun/ to begin a new history from the working "
            "solution."
        )

    def _hashed(self, segment: Segment) -> "hashlib._Hash":
        digest, buffer = hashlib.sha256(), memoryview(bytearray(_CHUNK))
        with self.path.open("rb", buffering=0) as file:
            left = segment.stop - file.seek(segment.start)
            while size := file.readinto(buffer[:left]):
                digest.update(buffer[:size])
                left -= size
        return digest

    def _line_at(self, offset: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.readline()

    def _advance(self, line: bytes, entry: Entry) -> None:
        entry.offset = self._last_offset = self._offset
        self._hashes += line[_HASH]
        self._digest.update(line)
        self._offset += len(line)
        if entry.offset // _SEGMENT != self._offset // _SEGMENT:
            self._segments.append(self._last_segment)
            self._digest = hashlib.sha256()
