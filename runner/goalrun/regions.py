"""The parts of a file between EVOLVE-BLOCK markers."""

import re
from dataclasses import dataclass

from goalrun.storage.snapshots import Snapshot

START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"
# Alone on its line but for comment signs, so that prose which mentions a marker is not one.
_MARKER = re.compile(rf"\W*({START}|{END})\b")


@dataclass(frozen=True)
class Region:
    start: int  # the index of its first line
    stop: int


class UnpairedMarkerError(Exception):
    pass


def regions_of(text: str) -> list[Region]:
    regions: list[Region] = []
    if START not in text and END not in text:
        return regions
    opened = None
    for index, line in enumerate(text.split("\n")):
        if marker := _MARKER.match(line):
            if (marker[1] == START) != (opened is None):
                raise UnpairedMarkerError(f"line {index + 1} has an {marker[1]} out of turn")
            if opened is None:
                opened = index + 1
            else:
                regions.append(Region(opened, index))
                opened = None
    if opened is not None:
        raise UnpairedMarkerError(f"the {START} on line {opened} has no {END}")
    return regions


def fixed_lines(text: str) -> list[str]:
    """Everything outside the regions, less the spacing that editors change on their own."""
    lines = text.split("\n")
    for region in regions_of(text):
        lines[region.start : region.stop] = [""] * (region.stop - region.start)
    return [line.rstrip() for line in lines if line.strip()]


def marked_files(snapshot: Snapshot) -> dict[str, list[Region]]:
    found = {path: regions_of(text) for path, text in snapshot.texts.items()}
    return {path: regions for path, regions in found.items() if regions}
