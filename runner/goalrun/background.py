"""Waiting on something slow without keeping Ctrl-C from ending the command.

These threads are daemons, since an executor's are waited for at exit.
"""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Self, TypeVar

Result = TypeVar("Result")


def _attempt(action: Callable[[], Result], outcome: Future[Result]) -> None:
    try:
        outcome.set_result(action())
    except Exception as error:
        outcome.set_exception(error)


def in_background(action: Callable[[], Result], threaded: bool = True) -> Future[Result]:
    """Unthreaded, it runs now."""
    outcome: Future[Result] = Future()
    if threaded:
        threading.Thread(target=_attempt, args=(action, outcome), daemon=True).start()
    else:
        _attempt(action, outcome)
    return outcome


class Crew:
    """Threads that are kept from one action to the next. A crew of one is the caller."""

    def __init__(self, size: int) -> None:
        self._size = size if size > 1 else 0
        self._actions: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        for _ in range(self._size):
            in_background(self._work)
        return self

    def __exit__(self, *ending: object) -> None:
        for _ in range(self._size):
            self._actions.put(None)

    def submit(self, action: Callable[[], Result]) -> Future[Result]:
        if not self._size:
            return in_background(action, threaded=False)
        self._actions.put(partial(_attempt, action, outcome := Future[Result]()))
        return outcome

    def _work(self) -> None:
        for action in iter(self._actions.get, None):
            action()
