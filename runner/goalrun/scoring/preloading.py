"""What a warm worker imports before it forks. Each module saves one import, and slows every fork."""

import re
from collections.abc import Iterable
from pathlib import Path

from goalrun.file_cache import per_file
from goalrun.storage.snapshots import File, Snapshot

NUMPY = "numpy"
_MENTIONS = {
    NUMPY: re.compile(rb"numpy|scipy"),
    "numpy.random": re.compile(rb"random|scipy"),
    "numpy.ma": re.compile(rb"median|quantile|percentile|unique|\.ma\b|scipy"),
}
EVERYTHING = frozenset(_MENTIONS)
_LARGEST_READ = 2**20


def wanted_by_solution(solution: Snapshot) -> frozenset[str]:
    sources = (it for it in solution.files.items() if it[0].endswith(".py"))
    return frozenset().union(*(_mentioned_in_file(*it) for it in sources))


def wanted_by_files(roots: Iterable[Path]) -> frozenset[str]:
    paths = (it for root in roots for it in (root, *root.rglob("*.py")) if it.suffix == ".py")
    sources = (it for it in paths if it.is_file() and it.stat().st_size <= _LARGEST_READ)
    return frozenset().union(*(_mentioned(it.read_bytes()) for it in sources))


def to_preload(own: frozenset[str], other: frozenset[str]) -> tuple[str, ...]:
    """Arrays may also arrive from the other side of the wall."""
    return tuple(sorted(own | {NUMPY})) if NUMPY in own | other else ()


@per_file
def _mentioned_in_file(path: str, file: File) -> frozenset[str]:
    return _mentioned(file.data)


def _mentioned(source: bytes) -> frozenset[str]:
    return frozenset(name for name, words in _MENTIONS.items() if words.search(source))
