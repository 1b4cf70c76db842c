"""What git knows about a campaign's folder. Outside a repository it knows nothing."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path


def _ask(root: Path, *words: str, given: Iterable[str] = ()) -> list[str]:
    if not any((it / ".git").exists() for it in (root, *root.parents)) or not shutil.which("git"):
        return []
    done = subprocess.run(
        ["git", "-c", "core.fsmonitor=false", *words],
        cwd=root,
        input=b"".join(os.fsencode(it) + b"\0" for it in given),
        capture_output=True,
    )
    return [os.fsdecode(it) for it in done.stdout.split(b"\0") if it]


def ignored_in(root: Path, folder: str) -> list[str]:
    """Untracked files and folders. None if it is all ignored, since it is then no build output."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    found = _ask(root, "--literal-pathspecs", "ls-files", *options, "--", folder)
    if not found or would_ignore(root, [f"{folder}/"]):
        return []
    # Git also lists a folder for holding only ignored files, and a trial may add others to it.
    return sorted(it.rstrip("/") for it in would_ignore(root, found))


def would_ignore(root: Path, paths: Iterable[str]) -> set[str]:
    listed = [f"./{it}" for it in paths]  # a leading colon would be taken for a pattern
    found = _ask(root, "check-ignore", "-z", "--stdin", given=listed) if listed else []
    return {it.removeprefix("./") for it in found}


def was_committed(root: Path, path: Path) -> bool:
    return bool(
        _ask(root, "--literal-pathspecs", "log", "--all", "-1", "--format=%H", "--", str(path))
    )
