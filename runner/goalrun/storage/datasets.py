"""Large inputs that are mounted where they lie. They are checksummed, and never copied."""

import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from goalrun.errors import UsageError
from goalrun.storage.trees import digest_of, walk


def mounts_of(root: Path, datasets: Sequence[str]) -> dict[str, Path]:
    """By where a sandbox finds each."""
    paths = [Path(os.path.normpath(root / os.path.expanduser(it))) for it in datasets]
    return {f"data/{it.name}": it.resolve() for it in paths}


def frozen_paths(datasets: Sequence[str]) -> list[str]:
    """As they were named, so that a link which is pointed elsewhere counts as a change."""
    return [os.path.normpath(os.path.expanduser(it)) for it in datasets]


def check(root: Path, datasets: Sequence[str], solution: str, vault: Path) -> None:
    mounts = mounts_of(root, datasets)
    if len(mounts) < len(datasets):
        raise UsageError(
            "Two of `datasets` have one name, and would both be at data/NAME. Rename one."
        )
    if mounts and solution.split("/")[0] == "data":
        raise UsageError("`datasets` appear under data/, where the solution is. Move the solution.")
    closed = [vault, *(root / it for it in ("eval", "harness", ".goalrun", ".git", solution))]
    for source in mounts.values():
        if not source.exists():
            raise UsageError(f"`datasets` names {source}, which does not exist. Correct the path.")
        for other in map(Path.resolve, closed):
            if source.is_relative_to(other) or other.is_relative_to(source):
                raise UsageError(
                    f"The dataset {source} overlaps {other}, which it would show to every sandbox. "
                    "Keep the data in a folder of its own."
                )


def signature(mounts: Mapping[str, Path]) -> str:
    """It changes with any write, even one that is later undone."""
    found = {}
    for name, source in mounts.items():
        paths = (
            [path for path, _ in walk(source, False)] if source.is_dir() else [""] * source.exists()
        )
        for path in paths:
            facts = (source / path).lstat()
            found[f"{name}/{path}"] = f"{facts.st_size} {facts.st_ctime_ns}"
    return digest_of(found)


def check_readable(source: Path) -> None:
    """Sandboxes run as another user, and see nothing beside the mount."""
    pending, device = [source], source.stat().st_dev
    for path in pending:
        found = path.lstat()
        needed = stat.S_IROTH | (stat.S_IXOTH if stat.S_ISDIR(found.st_mode) else 0)
        if stat.S_ISLNK(found.st_mode):
            if path.readlink().is_absolute() or not path.resolve().is_relative_to(source):
                raise UsageError(
                    f"{path} links out of its dataset, and would be broken in a sandbox. Use a "
                    "copy or a hard link, or name a folder that holds both."
                )
        elif found.st_mode & needed != needed:
            raise UsageError(f"Sandboxes cannot read {path}. Run: chmod -R a+rX {source}")
        elif stat.S_ISDIR(found.st_mode):
            if found.st_dev != device:
                raise UsageError(f"{path} is another file system. Name it in `datasets` by itself.")
            pending += path.iterdir()
