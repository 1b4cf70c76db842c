"""The solution as the user sees it on disk. What git ignores is no part of it, and is left alone."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

from goalrun.errors import UsageError
from goalrun.storage import git
from goalrun.storage.snapshots import File, Snapshot
from goalrun.storage.trees import is_within, walk, write_atomically
from goalrun.text import one_line, show_size

MAX_FILES = 20_000
MAX_BYTES = 256 * 2**20
MAX_PATH = 1000  # bytes


class WorkingTree:
    def __init__(self, root: Path, solution: str) -> None:
        self._root = root
        self._solution = solution

    def read(self) -> Snapshot:
        top = self._root / self._solution
        if top.is_dir() and not top.is_symlink():
            paths = (f"{self._solution}/{path}" for path, _ in walk(top, False, self._ignored()))
        else:
            paths = (path for path in [self._solution] if os.path.lexists(top))
        files: dict[str, File] = {}
        total = 0
        for path in paths:
            if len(path.encode()) > MAX_PATH:
                raise UsageError(
                    f"The path {one_line(path)} is over the limit of {MAX_PATH:,} bytes. Shorten it."
                )
            found = (self._root / path).lstat()
            total += found.st_size
            if total > MAX_BYTES or len(files) == MAX_FILES:
                raise UsageError(
                    f"{self._solution} is over the limit of {MAX_FILES:,} files or "
                    f"{show_size(MAX_BYTES)} (at {path}). Move data and build output out of it."
                )
            files[path] = _read(self._root / path, found.st_mode)
        return Snapshot(files)

    def without_ignored(self, edit: Snapshot, parent: Snapshot) -> Snapshot:
        """Such new files are build output, and could overwrite the owner's own."""
        added = edit.files.keys() - parent.files.keys()
        if not added or git.would_ignore(self._root, [f"{self._solution}/"]):
            return edit
        ignored = git.would_ignore(self._root, added)
        return Snapshot({path: it for path, it in edit.files.items() if path not in ignored})

    def _ignored(self) -> list[Path]:
        return [self._root / it for it in git.ignored_in(self._root, self._solution)]

    def replace(self, stored: Snapshot, wanted: Snapshot) -> bool:
        """Turns `stored` into `wanted`, also from halfway.

        Changes nothing and returns False if any file is in neither.
        """
        present = self.read().files
        paths = present.keys() | stored.files.keys() | wanted.files.keys()
        if any(present.get(at) not in (stored.files.get(at), wanted.files.get(at)) for at in paths):
            return False
        stale = [at for at in paths if present.get(at) != wanted.files.get(at)]
        # An ignored file was never stored, so it must not be written over.
        unseen = (at for at in stale if at not in present and (self._root / at).is_file())
        for at in unseen:
            if at in wanted.files and (self._root / at).read_bytes() != wanted.files[at].data:
                raise UsageError(
                    f"A stored solution cannot be put in place, because git now ignores its {at}, and "
                    "yours differs. Move that file away or stop ignoring it, then run this again."
                )
        assert all(is_within(path, self._solution) for path in stale)
        for path in stale:
            if path not in wanted.files and present[path].kind != "special":
                self._remove(path)
        for path in stale:
            if path in wanted.files:
                self._write(self._root / path, wanted.files[path])
        return True

    def _remove(self, path: str) -> None:
        (self._root / path).unlink()
        for parent in Path(path).parents:
            if str(parent).startswith(self._solution + "/"):
                with contextlib.suppress(OSError):  # not empty
                    (self._root / parent).rmdir()

    def _write(self, path: Path, file: File) -> None:
        if path.is_dir() and not path.is_symlink() and not any(walk(path, follow_links=False)):
            shutil.rmtree(path)  # nothing but litter is left in it
        if file.kind == "link":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.symlink_to(os.fsdecode(file.data))
        elif file.kind != "special":
            regular = path.is_file() and not path.is_symlink()
            mode = stat.S_IMODE(path.stat().st_mode) & 0o666 if regular else 0o644
            runnable = (mode & 0o444) >> 2 if file.kind == "executable" else 0
            write_atomically(path, file.data, mode | runnable)


def _read(path: Path, mode: int) -> File:
    if stat.S_ISLNK(mode):
        return File(os.fsencode(path.readlink()), "link")
    if not stat.S_ISREG(mode):
        return File(b"", "special")
    return File(path.read_bytes(), "executable" if mode & stat.S_IXUSR else "file")
