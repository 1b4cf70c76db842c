"""A pip requirements file, as the list of packages that sandboxes get."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from goalrun.errors import UsageError
from goalrun.text import one_line, read_document

_MAX_BYTES = 2**20
_MAX_FILES = 100
_ITSELF = re.compile(r"(?:-e|--editable)?[ =]*\./?(?:\[.*\])?")  # which is the solution
_NESTED = re.compile(r"(?:-r|--requirement)[ =]*(\S.*)")


def requirements_in(root: Path, path: str, read: set[str] | None = None) -> Iterator[str]:
    read = read or set()
    read.add(path)
    if len(read) > _MAX_FILES:
        raise UsageError(
            f"With {path}, there are over {_MAX_FILES} requirements files. Merge some."
        )
    if not (root / path).is_file():
        raise UsageError(f"The requirements file {path} does not exist. Correct the path.")
    for number, line in enumerate(read_document(root / path, _MAX_BYTES).splitlines(), 1):
        line = re.sub(r"(?:^|\s)#.*|--hash[ =]\S+", "", line).strip().removesuffix("\\").strip()
        if nested := _NESTED.fullmatch(line):
            other = posixpath.normpath(posixpath.join(posixpath.dirname(path), nested[1]))
            if other not in read:
                yield from requirements_in(root, other, read)
        elif line and not _ITSELF.fullmatch(line):
            yield _checked(line, f"{path}:{number}")


def _checked(line: str, where: str) -> str:
    try:
        wanted = Requirement(line)
        if not wanted.url and not wanted.name.endswith((".whl", ".zip", ".gz")):
            return str(wanted)
    except (InvalidRequirement, RecursionError):
        pass
    raise UsageError(
        f"{where}: “{one_line(line)}” is not a package from the index. Set another index in pip's "
        "own settings, or build an image with `dockerfile:`, or set `requirements: false`."
    )
