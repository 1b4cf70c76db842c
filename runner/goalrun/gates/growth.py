"""Gates on how far a solution may move from where it began."""

from collections import Counter

from goalrun.gates.base import Candidate
from goalrun.storage.snapshots import Snapshot
from goalrun.text import one_line, some


def new_files(candidate: Candidate) -> str | None:
    if candidate.baseline and (added := candidate.solution.files.keys() - candidate.baseline.files):
        return f"it adds {one_line(some(sorted(added)))}, and goal.md allows no new files"
    return None


def size_cap(growth: float, candidate: Candidate) -> str | None:
    if not candidate.baseline:
        return None
    size, most = _size(candidate.solution), int(growth * _size(candidate.baseline))
    if size > most:
        return (
            f"it has {size:,} characters, and goal.md allows {growth:.0%} of the original: {most:,}"
        )
    return None


def rewrite(candidate: Candidate) -> str | None:
    """By words, so that wrapping the lines anew is no rewrite."""
    assert candidate.parent
    before = _words(candidate.parent.without(candidate.solution))
    if 2 * (before - _words(candidate.changed)).total() > before.total():
        return "it replaces over half of the text, and only a person can allow a rewrite"
    return None


def _size(solution: Snapshot) -> int:
    """An editor's kind of line end is not growth."""
    return sum(len(it.data if it.text is None else it.text) for it in solution.files.values())


def _words(solution: Snapshot) -> Counter[str]:
    return Counter(word for text in solution.texts.values() for word in text.split())
