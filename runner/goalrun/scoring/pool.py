"""Several walls side by side."""

import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Protocol, TypeVar

from goalrun.scoring.measurement import Measurement, Task
from goalrun.storage.snapshots import Snapshot

Result = TypeVar("Result")


class Measurer(Protocol):
    def measure(self, task: Task) -> Measurement: ...

    def prepare(self, snapshot: Snapshot) -> None:
        """Starts the sandboxes, or shows that they would start. It runs nothing."""

    def is_under_way(self, task: Task) -> bool:
        """Whether an earlier command began this very run, which `measure` would collect."""

    def interrupt(self) -> None: ...

    def close(self) -> None: ...


class Pool:
    def __init__(self, new_wall: Callable[[], Measurer], size: int) -> None:
        self._walls = [new_wall() for _ in range(size)]
        # Last in, first out: a wall is only started once all the warm ones are busy.
        self._idle: queue.LifoQueue[Measurer] = queue.LifoQueue()
        for wall in self._walls:
            self._idle.put(wall)
        self._threads = ThreadPoolExecutor(size)

    def submit(self, task: Task) -> Future[Measurement]:
        return self._threads.submit(
            self._with_wall, lambda it: replace(it.measure(task), seed=task.seed)
        )

    def measure(self, task: Task) -> Measurement:
        return self.submit(task).result()

    def warm_up(self, snapshot: Snapshot) -> None:
        self._with_wall(lambda wall: wall.prepare(snapshot))

    def is_under_way(self, task: Task) -> bool:
        return self._walls[0].is_under_way(task)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for wall in self._walls:
            wall.interrupt()
        self._threads.shutdown()
        for wall in self._walls:
            wall.close()

    def _with_wall(self, use: Callable[[Measurer], Result]) -> Result:
        wall = self._idle.get()
        try:
            return use(wall)
        finally:
            self._idle.put(wall)
