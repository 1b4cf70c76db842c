"""The controller's end of one node. A file is sent only when the node says that it lacks it."""

import contextlib
import io
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import msgspec

from goalrun.errors import EnvironmentFaultError, UnfitNodeError
from goalrun.placement import messages as said
from goalrun.placement.parcels import Parcel, verify
from goalrun.sandbox import outputs
from goalrun.scoring.measurement import Task
from goalrun.scoring.rig import Rig
from goalrun.storage.snapshots import Kind, Snapshot
from goalrun.storage.trees import Checksums, Manifest, digest_of

Sources = Mapping[str, Path | bytes]  # by checksum

# Smaller edits ride with their trial, which is quicker than asking whether they are needed.
_MOST_ENCLOSED = 64 * 2**10
_PARTING_SECONDS = 20


class LineLostError(EnvironmentFaultError):
    """The node, or the way to it, has gone."""


class Transport(Protocol):
    def exchange(self, message: bytes, patience: float | None) -> bytes:
        """From any thread. Raises LineLostError."""

    def close(self) -> None: ...


def sources_of(folder: Path, files: Manifest) -> Sources:
    listing = {digest_of(files): msgspec.json.encode(files, order="sorted")}
    return {**listing, **{name: folder / path for path, name in files.items()}}


class Luggage:
    """A kit, and where to find its files should a node lack any."""

    def __init__(
        self,
        parcels: Iterable[Parcel],
        checksums: Checksums,
        rig: Rig | None = None,
        variables: dict[str, str] | None = None,
    ) -> None:
        self.kit = said.Kit(uuid.uuid4().hex, tuple(parcels), rig, variables or {})
        self._checksums = checksums

    @cached_property
    def sources(self) -> Sources:
        verify(self.kit.parcels, self._checksums, "this machine")
        found: dict[str, Path | bytes] = {}
        for it in self.kit.parcels:
            found |= sources_of(
                it.path.parent if it.is_file else it.path, it.files(self._checksums)
            )
        return found


class Line:
    def __init__(
        self, transport: Transport, name: str, turn: contextlib.AbstractContextManager[object]
    ) -> None:
        """Lines to one machine share a `turn`, so that each file goes there once."""
        self.name, self.turn = name, turn
        self._transport = transport
        self._kits: set[str] = set()
        self._last_sent: set[str] | None = None
        self.is_lost = False
        self.facts: said.Facts = self.call(said.Hello(), said.Facts)
        if self.facts.build != said.own_build():
            raise UnfitNodeError("It has another version of goalrun. Install this very one there.")

    def call(self, call: said.Call, kind: Any = None, sources: Sources | None = None) -> Any:
        while lacking := (reply := self._exchange(call)).lacking:
            with self.turn:
                self._send(lacking, sources or {})
        return said.decode(reply.value, kind)

    def unpack(self, luggage: Luggage, given_up: threading.Event | None = None) -> None:
        if luggage.kit.id not in self._kits:
            with self.turn:
                while lacking := self._exchange(luggage.kit).lacking:
                    self._send(lacking, luggage.sources, given_up)
                self._kits.add(luggage.kit.id)

    def forget(self, luggage: Luggage) -> None:
        self._kits.discard(luggage.kit.id)
        self._say_in_parting(said.Forget(luggage.kit.id))

    def errand_for(self, task: Task) -> tuple[said.Errand, Sources]:
        snapshots = filter(None, (task.solution, task.earlier))
        files = {file.checksum: file.data for it in snapshots for file in it.files.values()}
        before, self._last_sent = self._last_sent, set(files)
        new = [] if before is None else [files[it] for it in files.keys() - before]
        errand = said.Errand(
            replace(task, solution=Snapshot({}), earlier=None),
            _named(task.solution),
            _named(task.earlier) if task.earlier else None,
            new if sum(map(len, new)) <= _MOST_ENCLOSED else [],
        )
        return errand, files

    def fetch(self, owner: str, out: Path, given_up: threading.Event | None = None) -> None:
        with tempfile.TemporaryFile(dir=out.parent) as archive:
            while archive.write(self.call(said.Fetch(owner, archive.tell()), bytes)) == said.CHUNK:
                _stop_if(given_up)
            archive.seek(0)
            if problem := next(outputs.unpack(archive, out), None):
                raise EnvironmentFaultError(f"{self.name} sent bad output: {problem}.")

    def close(self) -> None:
        self._say_in_parting(said.Close())
        self.is_lost = True
        self._transport.close()

    def _say_in_parting(self, call: said.Call) -> None:
        with contextlib.suppress(EnvironmentFaultError):  # a node that has gone wipes itself
            self._exchange(call, _PARTING_SECONDS)

    def _exchange(self, call: said.Call, patience: float | None = None) -> said.Reply:
        try:
            if self.is_lost:
                raise LineLostError(f"{self.name} has been lost.")
            answer = self._transport.exchange(said.encode(call), patience)
        except LineLostError:
            self.is_lost = True
            self._transport.close()
            raise
        reply: said.Reply = said.decode(answer, said.Reply)
        if reply.fault:
            raise reply.fault.as_error()
        return reply

    def _send(
        self, lacking: said.Lacking, sources: Sources, given_up: threading.Event | None = None
    ) -> None:
        batch, size = list[said.Chunk](), 0
        for name in lacking.names:
            for chunk in _chunks(name, sources[name]):
                _stop_if(given_up)
                batch.append(chunk)
                if (size := size + len(chunk.data) + len(name)) >= said.CHUNK:
                    self._exchange(said.Put(batch, lacking.secret_of))
                    batch, size = [], 0
        self._exchange(said.Put(batch, lacking.secret_of))


def _stop_if(given_up: threading.Event | None) -> None:
    if given_up and given_up.is_set():
        raise EnvironmentFaultError("The command has ended.")


def _named(snapshot: Snapshot) -> dict[str, tuple[Kind, str]]:
    return {path: (it.kind, it.checksum) for path, it in snapshot.files.items()}


def _chunks(name: str, source: Path | bytes) -> Iterator[said.Chunk]:
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        is_last = False
        while not is_last:
            offset, data = file.tell(), file.read(said.CHUNK)
            yield said.Chunk(name, offset, data, is_last := len(data) < said.CHUNK)
