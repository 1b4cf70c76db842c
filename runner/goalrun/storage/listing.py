"""Every file's identity below some folders, as fast as Python can read it.

It uses the standard library alone, so that a second process starts at once to list another tree.
"""

import hashlib
import marshal
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from operator import attrgetter

Identity = tuple[int, int, int, int]
Folder = tuple[str, list[str], list[Identity]]  # its path with a slash, and its files
# No edit can hide from the last: only the kernel sets it.
identity_of = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")


def listing(roots: Iterable[str], litter: str) -> Iterator[Folder]:
    """Folders named like `litter` are passed over, and such files are not. Raises OSError."""
    is_litter = re.compile(litter).match
    pending: list[tuple[str, tuple[tuple[int, int], ...]]] = []
    for root in filter(os.path.exists, roots):
        if stat.S_ISDIR((found := os.stat(root)).st_mode):
            pending.append((f"{root}/", ()))
        else:
            yield "", [root], [identity_of(found)]
    for folder, above in pending:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if (own := ((found := os.fstat(fd)).st_dev, found.st_ino)) in above:
                raise OSError(f"{folder} links to a folder above it")
            with os.scandir(fd) as entries:
                listed = list(entries)
            if inner := list(filter(os.DirEntry.is_dir, listed)):
                names = (it.name for it in inner if not is_litter(it.name))
                pending += [(f"{folder}{it}/", (*above, own)) for it in names]
                listed = [it for it in listed if not it.is_dir()]
            names_here = [it.name for it in listed]
            yield folder, names_here, [identity_of(os.stat(it, dir_fd=fd)) for it in names_here]
        finally:
            os.close(fd)


def signature(folders: Iterable[Folder]) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        digest.update(marshal.dumps(folder, 2))  # later versions depend on reference counts
    return digest.hexdigest()


if __name__ == "__main__":
    print(signature(listing(sys.argv[2:], sys.argv[1])))
