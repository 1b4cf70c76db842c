"""Several walls side by side."""

import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from goalrun.scoring.measurement import Measurement, Screening
from goalrun.scoring.wall import Wall
from goalrun.storage.snapshots import Snapshot

Result = TypeVar("Result")


class Pool:
    def __init__(self, new_wall: Callable[[], Wall], size: int) -> None:
        self._walls = [new_wall() for _ in range(size)]
        # Last in, first out: a wall is only started once all the warm ones are busy.
        self._idle: queue.LifoQueue[Wall] = queue.LifoQueue()
        for wall in self._walls:
            self._idle.put(wall)
        self._threads = ThreadPoolExecutor(size)

    def submit(
        self, snapshot: Snapshot, seed: int = 0, screening: Screening = "none"
    ) -> Future[Measurement]:
        return self._threads.submit(
            self._with_wall, lambda it: it.measure(snapshot, seed, screening)
        )

    def measure(
        self, snapshot: Snapshot, seed: int = 0, screening: Screening = "none"
    ) -> Measurement:
        return self.submit(snapshot, seed, screening).result()

    def warm_up(self, snapshot: Snapshot) -> None:
        """Starts the sandboxes that the next measurement will get, and runs nothing."""
        self._with_wall(lambda wall: wall.prepare(snapshot))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for wall in self._walls:
            wall.interrupt()
        self._threads.shutdown()
        for wall in self._walls:
            wall.close()

    def _with_wall(self, use: Callable[[Wall], Result]) -> Result:
        wall = self._idle.get()
        try:
            return use(wall)
        finally:
            self._idle.put(wall)
