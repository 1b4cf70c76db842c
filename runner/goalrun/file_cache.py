"""Remembering what was worked out from a file, without keeping the file in memory."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

from goalrun.storage.snapshots import File

_T = TypeVar("_T")


def per_file(function: Callable[[str, File], _T]) -> Callable[[str, File], _T]:
    @lru_cache(maxsize=4096)
    def place_for(*_key: str) -> list[_T]:
        return []

    @wraps(function)
    def remembered(path: str, file: File) -> _T:
        if not (place := place_for(path, file.kind, file.checksum)):
            place.append(function(path, file))
        return place[0]

    return remembered
