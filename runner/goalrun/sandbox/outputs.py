"""A sandbox's out/ as a tar archive, which may hold regular files only."""

import io
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from goalrun.sandbox.base import MAX_OUT_FILES, MAX_OUT_PATH
from goalrun.storage.trees import create_readable


def pack(out: Path, archive: Path) -> None:
    with tarfile.open(archive, "w") as files:
        files.add(out, ".")


def unpack(archive: BinaryIO, out: Path) -> Iterator[str]:
    """Yields what is wrong, in place of unpacking it."""
    with tarfile.open(fileobj=archive, mode="r:") as files:
        for count, member in enumerate(files):
            path = Path(member.name)
            if count > MAX_OUT_FILES:
                yield f"out/ holds more than {MAX_OUT_FILES} files; write fewer"
            elif len(bytes("out" / path)) > MAX_OUT_PATH:
                yield f"a path in out/ is over the limit of {MAX_OUT_PATH} bytes; shorten it"
            elif member.isreg() and not path.is_absolute() and ".." not in path.parts:
                with create_readable(out / path) as copy:
                    shutil.copyfileobj(files.extractfile(member) or io.BytesIO(), copy)
            elif not member.isdir():
                yield f"{f'out/{path}'!a} is a link or a special file, not a regular file"
