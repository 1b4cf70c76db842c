"""One kit on a node: its checked copies, its secrets and its warm walls."""

import contextlib
import platform
import queue
import shutil
import threading
import time
import uuid
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from goalrun.placement.depot import Depot
from goalrun.placement.messages import Answered, Asking, Finished, Kit, News, Start
from goalrun.placement.parcels import Parcel, relocated, verify
from goalrun.sandbox.base import Engine, Gpu, Job, Layout, Sandbox, SandboxLostError
from goalrun.sandbox.outlet import Answer, Request
from goalrun.sandbox.stage import Stage
from goalrun.scoring.measurement import Measurement, Task
from goalrun.scoring.rig import Outlets
from goalrun.scoring.slot import empty
from goalrun.scoring.wall import Wall

# Checking a very large eval after every trial would take longer than the trials.
_ALWAYS_AFFORDABLE, _REST_PER_SECOND_OF_CHECKING = 0.002, 20


class _Forwarded(Outlets):
    """Model calls go back to the controller, which alone has the key and the meter."""

    def __init__(self, kit: Kit, unanswered: dict[str, Future[Answered]]) -> None:
        self._kit, self._unanswered = kit, unanswered
        self.news: queue.SimpleQueue[News | Exception] = queue.SimpleQueue()

    def fitted(self, role: str, layout: Layout) -> Layout:
        assert self._kit.rig
        if role not in self._kit.rig.goal.model.roles:
            return layout
        return replace(layout, variables=self._kit.variables, outlet=lambda it: self._ask(role, it))

    def _ask(self, role: str, request: Request) -> Answer:
        answer = self._unanswered[name := uuid.uuid4().hex] = Future()
        self.news.put(News(asking=Asking(role, request, name)))
        yield from (answer.result().head, answer.result().body)


class Bench:
    def __init__(
        self, kit: Kit, stage: Stage, public: Depot, unanswered: dict[str, Future[Answered]]
    ) -> None:
        self._kit, self._stage, self._public, self._unanswered = kit, stage, public, unanswered
        self.folder = stage.folder(0o700)
        self.secrets = Depot(self.folder, self.folder, kit.id, public)
        self.out = self.folder / "out"  # a lone sandbox's
        self.may_call_a_model = bool(kit.variables)
        self.copies: list[Parcel] = []
        self._walls: list[tuple[Wall, _Forwarded]] = []
        self._idle: list[tuple[Wall, _Forwarded]] = []
        self._box: Sandbox | None = None
        self._busy, self._is_closed = 0, False
        self._turn = threading.Condition()
        self._next_check = 0.0

    def unpack(self) -> None:
        for parcel in self._kit.parcels[len(self.copies) :]:
            self.copies.append(self._depot_of(parcel).copy_of(parcel))
        self._public.checksums.save()

    def moved(self, path: Path) -> Path:
        return relocated(path, self._kit.parcels, self.copies)

    def measure(
        self,
        engine: Engine,
        task: Task,
        gpus: tuple[Gpu, ...] | None,
        news: "queue.SimpleQueue[News | Exception]",
    ) -> Measurement | None:
        """Given `gpus`, it only shows that the sandboxes start."""
        assert self._kit.rig
        with self._turn:
            if self._is_closed:
                raise SandboxLostError("The sandbox was interrupted.")
            if not self._idle:
                outlets = _Forwarded(self._kit, self._unanswered)
                rig = self._kit.rig.moved(self.moved)
                self._walls.append((Wall(rig, engine, self._stage, outlets, gpus or ()), outlets))
                self._idle.append(self._walls[-1])
            wall, outlets = self._idle.pop()
            self._busy += 1
        try:
            outlets.news = news
            if gpus is not None:
                wall.prepare(task.solution)
                return None
            run = wall.measure(task)
            self._verify(always=not task.is_first_look)
            return run
        finally:
            with self._turn:
                self._idle.append((wall, outlets))
                self._busy -= 1
                self._turn.notify_all()

    def start(self, engine: Engine, call: Start) -> None:
        mounts = {target: self.moved(source) for target, source in call.mounts.items()}
        packages = call.packages and self.moved(call.packages)
        self._box = engine.start(Layout(mounts, call.limits, call.writes_out, packages=packages))
        self._box.wait_until_ready()

    def run(self, job: Job) -> Finished:
        assert self._box
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        self._box.begin(job)
        return Finished(self._box.finish(self.out), self._box.reusable)

    def close(self) -> None:
        with self._turn:
            self._is_closed = True
            for wall, _ in self._walls:
                wall.interrupt()
            self._turn.wait_for(lambda: not self._busy)
        with contextlib.ExitStack() as closing:
            closing.callback(shutil.rmtree, self.folder, ignore_errors=True)
            for wall, _ in self._walls:
                closing.callback(empty, wall.out)
                closing.callback(wall.close)
            if self._box:
                closing.callback(self._box.close)

    def _depot_of(self, parcel: Parcel) -> Depot:
        return self.secrets if parcel.kind == "secret" else self._public

    def _verify(self, always: bool) -> None:
        if not always and time.monotonic() < self._next_check:
            return
        began = time.thread_time()
        for copy in self.copies:
            verify([copy], self._depot_of(copy).checksums, platform.node())
        excess = max(0, time.thread_time() - began - _ALWAYS_AFFORDABLE)
        self._next_check = time.monotonic() + excess * _REST_PER_SECOND_OF_CHECKING
