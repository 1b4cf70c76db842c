"""One command's private folder for what its sandboxes mount, removed when it ends."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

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
        self.worker = self.folder()
        for source in (Path(__file__).parent / "inside").glob("*.py"):
            with create_readable(self.worker / source.name) as copy:
                copy.write(source.read_bytes())

    def folder(self, mode: int = 0o755) -> Path:
        path = Path(tempfile.mkdtemp(prefix="", dir=self.path))
        path.chmod(mode)
        return path

    def stranded(self) -> Iterator[Path]:
        """The stages of commands that were killed. Each is removed once the caller has seen it."""
        with self._registry:
            for path in self.path.parent.glob("[!.]*"):
                probe = os.open(path, os.O_RDONLY)
                try:
                    fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                finally:
                    os.close(probe)
                yield path
                shutil.rmtree(path, ignore_errors=True)

    def close(self) -> None:
        with self._registry:
            shutil.rmtree(self.path, ignore_errors=True)
            os.close(self._held)
