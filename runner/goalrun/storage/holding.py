"""Marking a file or folder as in use, so that `gc` leaves it. A kill ends the mark."""

import contextlib
import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

is_draft = re.compile(r"\.[0-9a-f]{32}~").fullmatch


def new_draft(parent: Path) -> Path:
    """A name that is litter to everything but `gc`, should a kill strand it."""
    return parent / f".{uuid.uuid4().hex}~"


@contextlib.contextmanager
def held(path: Path, make: Callable[[], object]) -> Iterator[None]:
    """`make` sees that it exists, and is called again if `gc` takes it before it is held."""
    while True:
        make()
        with _locked(path, fcntl.LOCK_SH) as is_held:
            if is_held:
                yield
                return


def unless_held(path: Path) -> contextlib.AbstractContextManager[bool]:
    """Whether it is there and nobody holds it. Meanwhile nobody can."""
    return _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A temporary folder."""
    folder = new_draft(parent)
    with held(folder, lambda: folder.mkdir(parents=True)):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _locked(path: Path, how: int) -> Iterator[bool]:
    with contextlib.ExitStack() as opened:
        try:
            opened.callback(os.close, fd := os.open(path, os.O_RDONLY))
            fcntl.flock(fd, how)
            is_locked = os.path.samestat(os.fstat(fd), path.stat())
        except (FileNotFoundError, BlockingIOError):
            is_locked = False
        yield is_locked
