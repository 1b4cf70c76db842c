"""The gates that apply whatever goal.md says."""

from goalrun.gates.base import Candidate, Gate
from goalrun.regions import UnpairedMarkerError, fixed_lines, marked_files, regions_of
from goalrun.storage.trees import differences
from goalrun.text import one_line


def regular_files(candidate: Candidate) -> str | None:
    if not candidate.solution.files:
        return "the solution has no files"
    for path, file in candidate.solution.files.items():
        if file.kind in ("link", "special"):
            return f"{one_line(path)} is a link or a special file; use regular files only"
    return None


def editable_region(candidate: Candidate) -> str | None:
    texts = candidate.solution.texts
    for path, text in texts.items():
        try:
            regions_of(text)
        except UnpairedMarkerError as error:
            return f"in {one_line(path)}, {error}"
    parent = candidate.parent
    # Every file is then fixed: a new or unmarked one could stand in for the fixed code.
    if parent and marked_files(parent):
        for path in differences(parent.manifest, candidate.solution.manifest):
            both_text = path in texts and path in parent.texts
            if not both_text or fixed_lines(texts[path]) != fixed_lines(parent.texts[path]):
                return (
                    f"{one_line(path)} changed outside the EVOLVE-BLOCK markers; edit between them"
                )
    return None


ALWAYS: list[tuple[str, Gate]] = [
    ("regular_files", regular_files),
    ("editable_region", editable_region),
]
