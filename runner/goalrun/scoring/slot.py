"""A folder that a warm sandbox has mounted read-only, refilled between jobs."""

import os
import shutil
from pathlib import Path

from goalrun.storage.snapshots import Snapshot
from goalrun.storage.trees import create_readable, make_readable_folder


def empty(folder: Path) -> None:
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry.path)
        else:
            os.unlink(entry.path)


class SolutionSlot:
    def __init__(self, folder: Path, solution: str, is_file: bool) -> None:
        self._folder = folder
        self.is_file = is_file
        self.mount = folder / solution
        self._held = Snapshot({})
        if is_file:
            create_readable(self.mount).close()
        else:
            make_readable_folder(self.mount)

    def fill(self, snapshot: Snapshot) -> None:
        held, self._held = self._held.files, Snapshot({})
        if held.keys() != snapshot.files.keys() and not self.is_file:
            empty(self.mount)
            held = {}
        for path, file in snapshot.files.items():
            if held.get(path) != file:
                target = self._folder / path
                mode = 0o755 if file.kind == "executable" else 0o644
                # In place: a mounted file must keep its inode, and ext4 flushes a truncated one.
                with target.open("r+b") if target.exists() else create_readable(target) as copy:
                    copy.write(file.data)
                    copy.truncate()
                    os.fchmod(copy.fileno(), mode)
        self._held = snapshot
