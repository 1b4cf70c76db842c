"""A quick way to know that a tree of many files is still as it was when it was last checked in full."""

import contextlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from goalrun.errors import UsageError
from goalrun.storage import listing as lister
from goalrun.storage import vault as vaults
from goalrun.storage.listing import listing, signature
from goalrun.storage.trees import LITTER, Checksums, is_litter


class Seals:
    """A seal is the signature of some folders, under a name for what they then held."""

    def __init__(self, path: Path, checksums: Checksums) -> None:
        self._path = path
        self._checksums = checksums
        self._seals: dict[str, str] = {}
        self._grown = False
        with contextlib.suppress(UsageError):  # they are made again
            self._seals = vaults.load(path, dict[str, str]) or {}

    def unbroken(self, roots_by_name: Mapping[str, Sequence[str]]) -> set[str]:
        """The trees are listed side by side, in processes, since threads would take turns."""
        sealed = [name for name in roots_by_name if name in self._seals]
        with contextlib.ExitStack() as helpers:
            others = {it: helpers.enter_context(_helper(roots_by_name[it])) for it in sealed[1:]}
            found = {}
            for name in sealed[:1]:
                with contextlib.suppress(OSError):  # the full check says what is wrong
                    found[name] = signature(listing(roots_by_name[name], LITTER))
            found |= {name: it.communicate()[0].strip() for name, it in others.items()}
        return {name for name, it in found.items() if it == self._seals[name]}

    def seal(self, name: str, roots: Sequence[str], expected: Mapping[str, str]) -> None:
        """Only if the very files that it signs are known to have these checksums, by whole path."""
        with contextlib.suppress(OSError):
            folders = list(listing(roots, LITTER))
            known = {
                folder + file: self._checksums.remembered(folder + file, identity)
                for folder, files, identities in folders
                for file, identity in zip(files, identities, strict=True)
                if not (folder and is_litter(file))
            }
            if known == expected:
                self._seals[name], self._grown = signature(folders), True

    def save(self) -> None:
        if self._grown:
            vaults.save(self._path, self._seals)
            self._grown = False


def _helper(roots: Sequence[str]) -> "subprocess.Popen[str]":
    command = [sys.executable, "-I", "-S", lister.__file__, LITTER, *roots]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
