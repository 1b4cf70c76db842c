"""Whether a process is really there. The kernel drops its lock when it dies, however it dies.

A process ID alone would not do: after a crash it may be another program's.
"""

import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

_PATIENCE_SECONDS = 60


@contextlib.contextmanager
def marked(mark: Path) -> Iterator[int]:
    """The descriptor holds the mark, also in a child that inherits it."""
    fd = os.open(mark, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        os.ftruncate(fd, 0)
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield fd
    finally:
        os.close(fd)


def sign(fd: int) -> None:
    os.pwrite(fd, str(os.getpid()).encode(), 0)


@contextlib.contextmanager
def present(mark: Path) -> Iterator[None]:
    with marked(mark) as fd:
        sign(fd)
        yield


def is_present(mark: Path) -> bool:
    try:
        with mark.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def terminate(mark: Path) -> bool:
    """Asks the holder to end, and waits. False if it is still there."""
    deadline, is_asked = time.monotonic() + _PATIENCE_SECONDS, False
    while is_present(mark) and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if not is_asked and (pid := mark.read_text()):  # a starting one has yet to sign
                os.kill(int(pid), signal.SIGTERM)
                is_asked = True
        time.sleep(0.05)
    return not is_present(mark)
