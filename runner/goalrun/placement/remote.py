"""Walls and lone sandboxes on other machines, behind the same interfaces as those here."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from goalrun.background import in_background
from goalrun.errors import EnvironmentFaultError, UnfitNodeError
from goalrun.placement import messages as said
from goalrun.placement.line import Line, LineLostError, Luggage
from goalrun.placement.parcels import Kind, parcel_of
from goalrun.sandbox.base import Job, Layout, Outcome, SandboxLostError
from goalrun.sandbox.outlet import Head
from goalrun.scoring.measurement import Measurement, Task
from goalrun.storage.snapshots import Snapshot
from goalrun.storage.trees import Checksums

if TYPE_CHECKING:
    from goalrun.scoring.relays import Relays

log = logging.getLogger(__name__)

_MOST_ATTEMPTS = 4

Result = TypeVar("Result")


class Fleet(Protocol):
    """The nodes of one command."""

    def borrowed(self, given_up: threading.Event) -> contextlib.AbstractContextManager[Line]:
        """A line with room for one run. It waits for one to be free, or to be made."""

    def lines(self) -> list[Line]: ...

    def turn_away(self, line: Line, error: EnvironmentFaultError) -> None:
        """Its node has failed. Raises if there is no other."""

    def close(self) -> None: ...


def forget_everywhere(fleet: Fleet, luggage: Luggage) -> None:
    for each in [in_background(partial(it.forget, luggage)) for it in fleet.lines()]:
        each.result()


class RemoteWalls:
    """All of one pool's walls, wherever they are. Any thread may measure."""

    def __init__(
        self,
        fleet: Fleet,
        luggage: Luggage,
        new_relays: "Callable[[], Relays | None]" = lambda: None,
        note_pause: Callable[[float], None] = lambda _: None,
        given_up: threading.Event | None = None,
    ) -> None:
        self._fleet, self._luggage = fleet, luggage
        self._new_relays, self._note_pause = new_relays, note_pause
        self._given_up = given_up or threading.Event()
        self.kit = luggage.kit.id
        self._is_closed = False

    def measure(self, task: Task) -> Measurement:
        def run(line: Line) -> Measurement:
            if not (relays := self._new_relays()):
                return self._run(line, task, None)
            return relays.around(lambda: self._run(line, task, relays))

        return self.persist(run, task.title)

    def prepare(self, snapshot: Snapshot) -> None:
        self.persist(lambda it: self._ask(it, Task(snapshot, ""), only_prepare=True), "a warm-up")

    def persist(self, use: Callable[[Line], Result], title: str) -> Result:
        """Only the attempt that ends is ever heard of, so a trial counts once."""
        for _ in range(_MOST_ATTEMPTS):
            with self._fleet.borrowed(self._given_up) as line:
                began = time.monotonic()
                try:
                    line.unpack(self._luggage, self._given_up)
                    return use(line)
                except EnvironmentFaultError as error:
                    if self._given_up.is_set() or not isinstance(
                        error, LineLostError | UnfitNodeError
                    ):
                        raise
                    if isinstance(error, UnfitNodeError):
                        self._fleet.turn_away(line, error)
                    log.warning("%s Running %s again.", lost := error, title)
                    self._note_pause(began)
        raise EnvironmentFaultError(
            f"{_MOST_ATTEMPTS} workers in a row were lost during {title}. Nothing was counted. Check "
            f"the nodes, and that they have room for limits.memory, then run this again. {lost}"
        )

    def is_under_way(self, task: Task) -> bool:
        return False

    def interrupt(self) -> None:
        if not self._given_up.is_set():
            self._given_up.set()
            forget_everywhere(self._fleet, self._luggage)

    def close(self) -> None:
        if not self._is_closed:  # again, for a node that was still unpacking
            self._is_closed = True
            forget_everywhere(self._fleet, self._luggage)

    def _ask(self, line: Line, task: Task, only_prepare: bool) -> tuple[str, said.News]:
        if self._given_up.is_set():
            raise SandboxLostError("The sandbox was interrupted.")
        (errand, sources), run = line.errand_for(task), uuid.uuid4().hex
        call = said.Measure(self._luggage.kit.id, run, errand, only_prepare)
        return run, line.call(call, said.News, sources)

    def _run(self, line: Line, task: Task, relays: "Relays | None") -> Measurement:
        run, news = self._ask(line, task, only_prepare=False)
        while asking := news.asking:
            assert relays
            _forward(line, asking, relays)
            news = line.call(said.Wait(run), said.News)
        assert news.receipt
        return news.receipt.measurement()


def _forward(line: Line, asking: said.Asking, relays: "Relays") -> None:
    answer = relays.answer(asking.role, asking.request)

    def deliver() -> None:
        head, body = Head(502), bytearray()
        try:
            for part in answer:
                if isinstance(part, Head):
                    head = part
                else:
                    body += part
        finally:
            line.call(said.Answered(asking.id, head, bytes(body)))

    in_background(deliver)


class RemoteLauncher:
    """For a sandbox that runs alone, such as the generator's."""

    def __init__(
        self,
        fleet: Fleet,
        software: said.Software,
        checksums: Checksums,
        datasets: Collection[Path],
    ) -> None:
        self.name, self.image = str(software.sandbox), str(software.image)
        self._fleet, self._checksums, self._datasets = fleet, checksums, datasets

    def start(self, layout: Layout) -> "_RemoteSandbox":
        kinds: dict[Path, Kind] = {
            it: "dataset" if it in self._datasets else "secret" for it in layout.mounts.values()
        }
        kinds |= {layout.packages: "packages"} if layout.packages else {}
        parcels = (parcel_of(path, kind, self._checksums) for path, kind in kinds.items())
        return _RemoteSandbox(self._fleet, Luggage(parcels, self._checksums), layout)

    def close(self) -> None:
        self._fleet.close()


class _RemoteSandbox:
    def __init__(self, fleet: Fleet, luggage: Luggage, layout: Layout) -> None:
        self._held = contextlib.ExitStack()
        self._line = self._held.enter_context(fleet.borrowed(threading.Event()))
        self._luggage, self._layout = luggage, layout
        self._job: Job | None = None
        self.reusable = True

    def wait_until_ready(self) -> None:
        it = self._layout
        self._line.unpack(self._luggage)
        self._line.call(
            said.Start(self._luggage.kit.id, dict(it.mounts), it.limits, it.writes_out, it.packages)
        )

    def begin(self, job: Job) -> None:
        self._job = job

    def finish(self, out: Path | None = None) -> Outcome:
        assert self._job
        try:
            finished: said.Finished = self._line.call(
                said.Run(self._luggage.kit.id, self._job), said.Finished
            )
        except EnvironmentFaultError as error:
            self.reusable = False
            raise SandboxLostError(str(error)) from None
        self.reusable = finished.reusable
        if out:
            self._line.fetch(self._luggage.kit.id, out)
        return finished.outcome

    def interrupt(self) -> None:
        self._line.forget(self._luggage)

    def close(self) -> None:
        with self._held:
            self.interrupt()
