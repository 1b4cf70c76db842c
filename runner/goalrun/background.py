"""Waiting on something slow without keeping Ctrl-C from ending the command."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def in_background(action: Callable[[], Result], threaded: bool = True) -> Future[Result]:
    """On a daemon thread, since an executor's are waited for at exit. Unthreaded, it runs now."""
    outcome: Future[Result] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(action())
        except Exception as error:
            outcome.set_exception(error)

    if threaded:
        threading.Thread(target=attempt, daemon=True).start()
    else:
        attempt()
    return outcome
