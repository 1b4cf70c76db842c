"""Folders as lists of checksummed files."""

import fnmatch
import hashlib
import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import msgspec

from goalrun.errors import UsageError
from goalrun.storage.holding import held, new_draft
from goalrun.storage.listing import Identity, identity_of

Manifest = dict[str, str]  # SHA-256 by relative path

# What editors, file managers and interpreters leave about. It is never checksummed or mounted.
_LITTER_NAMES = (
    "__pycache__ *.pyc .pytest_cache .mypy_cache .ruff_cache .ipynb_checkpoints .git .idea .vscode "
    "*~ .*.sw[a-p] *.swp .#* #*# .~lock.*# ~$* .DS_Store ._* Thumbs.db desktop.ini "
    "*:Zone.Identifier"
)
LITTER = "|".join(map(fnmatch.translate, _LITTER_NAMES.split()))
is_litter = re.compile(LITTER).match

# File times come from a coarse clock, so a file changed this recently could change again unseen.
_SETTLING_NS = 2 * 10**9
MANY_FILES = 2000


def walk(
    root: Path, follow_links: bool, skip: Collection[Path] = ()
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything below `root` but folders and litter, with its relative path."""
    skipped = set(map(str, skip))
    pending: list[tuple[str, str, tuple[str, ...]]]
    pending = [("", str(root), (os.path.realpath(root),))]
    while pending:
        prefix, folder, ancestors = pending.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_litter(entry.name) or entry.path in skipped:
                    continue
                if re.search("[\ud800-\udfff]", entry.name):
                    raise UsageError(f"The name {entry.path!a} is not UTF-8. Rename the file.")
                if not entry.is_dir(follow_symlinks=follow_links):
                    yield prefix + entry.name, entry
                elif (real := os.path.realpath(entry.path)) in ancestors:
                    raise UsageError(f"{entry.path} links to a folder above it. Remove the link.")
                else:
                    pending.append((f"{prefix}{entry.name}/", entry.path, (*ancestors, real)))


def digest_of(manifest: Mapping[str, str]) -> str:
    return hashlib.sha256(msgspec.json.encode(manifest, order="sorted")).hexdigest()


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def subtree(manifest: Mapping[str, str], folder: str) -> Manifest:
    prefix = folder + "/"
    return {path[len(prefix) :]: it for path, it in manifest.items() if path.startswith(prefix)}


def without(files: Manifest, folder: str, hidden: Collection[str]) -> Manifest:
    """`files` are those of `folder`. The same object comes back if nothing in it is hidden."""
    parts = tuple(f"{it}/" for it in hidden if is_within(it, folder) or is_within(folder, it))
    if not parts:
        return files
    return {at: it for at, it in files.items() if not f"{folder}/{at}/".startswith(parts)}


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    return {
        path: "added" if path not in before else "removed" if path not in after else "changed"
        for path in sorted(before.keys() | after.keys())
        if before.get(path) != after.get(path)
    }


NOT_A_FILE = "not a regular file"


class _Memory:
    """Checksums by whole path, each with the identity of the file that had it."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._grown = False

    def recall(self, path: str, identity: Identity) -> str | None:
        return known[4] if (known := self._known.get(path)) and known[:4] == identity else None

    def learn(self, path: str, identity: Identity, checksum: str) -> None:
        self._known[path], self._grown = (*identity, checksum), True

    def save(self) -> None:
        if self._path and self._grown:
            write_atomically(self._path, msgspec.msgpack.encode(self._known))
            self._grown = False

    @cached_property
    def _known(self) -> dict[str, tuple[int, int, int, int, str]]:
        if not self._path or not self._path.exists():
            return {}
        kind = dict[str, tuple[int, int, int, int, str]]
        return msgspec.msgpack.decode(self._path.read_bytes(), type=kind)


class Checksums:
    """Hashes a file again only when its inode has changed, which no edit can hide."""

    def __init__(self, cache: Path | None = None) -> None:
        # Apart, so that checking a small tree does not cost reading about a large one.
        self._few = _Memory(cache)
        self._many = _Memory(cache and cache.with_suffix(".many"))

    def of_tree(self, root: Path, skip: Collection[Path] = ()) -> Manifest:
        if not root.is_dir():
            return {}
        paths = {path: entry.path for path, entry in walk(root, True, skip)}
        memory = self._many if len(paths) >= MANY_FILES else self._few
        return {path: self._of(whole, memory) for path, whole in paths.items()}

    def of_file(self, path: Path) -> Manifest:
        return {path.name: self._of(str(path), self._few)}

    def of_paths(self, root: Path, paths: Iterable[str]) -> Manifest:
        """Files and folders below `root`. One that does not exist adds nothing."""
        manifest = {}
        for path in paths:
            if (root / path).is_file():
                manifest[path] = self._of(str(root / path), self._few)
            manifest |= {f"{path}/{name}": it for name, it in self.of_tree(root / path).items()}
        return manifest

    def remembered(self, path: str, identity: Identity) -> str | None:
        return self._few.recall(path, identity) or self._many.recall(path, identity)

    def save(self) -> None:
        self._few.save()
        self._many.save()

    def _of(self, path: str, memory: _Memory) -> str:
        try:
            found = os.stat(path)
        except FileNotFoundError:
            return NOT_A_FILE
        if not stat.S_ISREG(found.st_mode):
            return NOT_A_FILE
        if known := memory.recall(path, identity := identity_of(found)):
            return known
        settled = time.time_ns() - found.st_ctime_ns > _SETTLING_NS
        with open(path, "rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if settled:
            memory.learn(path, identity, checksum)
        return checksum


def make_readable_folder(folder: Path) -> None:
    """Whatever the umask: sandboxes run as another user."""
    if not folder.is_dir():
        make_readable_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def create_readable(path: Path, mode: int = 0o644) -> BinaryIO:
    make_readable_folder(path.parent)
    file = path.open("wb")
    os.fchmod(file.fileno(), mode)
    return file


def copy_files(source: Path, paths: Iterable[str], target: Path) -> None:
    """All executable, so that a script works whether or not it kept its run bit."""
    make_readable_folder(target)
    made = {""}
    for path in paths:
        if (folder := os.path.dirname(path)) not in made:
            make_readable_folder(target / folder)
            made.add(folder)
        os.chmod(shutil.copyfile(f"{source}/{path}", f"{target}/{path}"), 0o755)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # it is on another file system, or has all the links that it may
        shutil.copy(source, target)


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = new_draft(path.parent)
    try:
        with held(draft, draft.touch), draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            if mode is not None:
                draft.chmod(mode)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
