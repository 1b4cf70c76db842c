"""One command's private folder for what its sandboxes mount, removed when it ends."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from goalrun.storage.holding import unless_held
from goalrun.storage.trees import create_readable


class Stage:
    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        # Held while a new stage is still unlocked, so that nobody takes it for a stranded one.
        self._registry = FileLock(parent / ".lock")
        with self._registry:
            self.path = Path(tempfile.mkdtemp(prefix="", dir=parent))
            self._held = os.open(self.path, os.O_RDONLY)
            fcntl.flock(self._held, fcntl.LOCK_EX)
        try:
            self.worker = self.folder()
            for source in (Path(__file__).parent / "inside").glob("*.py"):
                with create_readable(self.worker / source.name) as copy:
                    copy.write(source.read_bytes())
        except BaseException:  # a full disk, which half a stage would keep full
            self.close()
            raise

    def folder(self, mode: int = 0o755) -> Path:
        path = Path(tempfile.mkdtemp(prefix="", dir=self.path))
        path.chmod(mode)
        return path

    def stranded(self) -> Iterator[Path]:
        return stranded_in(self.path.parent)

    def close(self) -> None:
        with self._registry:
            shutil.rmtree(self.path, ignore_errors=True)
            os.close(self._held)


def stranded_in(parent: Path) -> Iterator[Path]:
    """The stages of commands that were killed. Each is removed once the caller has seen it."""
    with FileLock(parent / ".lock"):
        for path in parent.glob("[!.]*"):
            if not is_in_use(path):
                yield path
                shutil.rmtree(path, ignore_errors=True)


def is_in_use(stage: Path) -> bool:
    with unless_held(stage) as is_free:
        return not is_free and stage.exists()
