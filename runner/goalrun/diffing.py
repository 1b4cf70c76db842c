"""A unified diff in near-linear time. difflib alone is quadratic or worse on repetitive text."""

import bisect
import math
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

_PIECE = 60  # lines; the most that difflib is given at once

_Pair = tuple[int, int]  # where one line is in each version


def unified_diff(old: list[str], new: list[str], path: str) -> Iterator[str]:
    for count, hunk in enumerate(_Matcher(old, new).get_grouped_opcodes()):
        if not count:
            yield from (f"--- a/{path}", f"+++ b/{path}")
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@"
        for action, old_start, old_stop, new_start, new_stop in hunk:
            sign = " " if action == "equal" else "-"
            yield from (sign + line for line in old[old_start:old_stop])
            if action != "equal":
                yield from ("+" + line for line in new[new_start:new_stop])


def _span(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


class _Matcher(SequenceMatcher[str]):
    """Pairs the lines that each version has once, as a patience diff does, then those between."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        old, new = self._old, self._new
        pairs: list[_Pair] = []
        i = j = 0
        for next_i, next_j in [*_anchors(old, new), (len(old), len(new))]:
            if i < next_i and j < next_j:
                pairs += [(i + a, j + b) for a, b in _between(old[i:next_i], new[j:next_j])]
            pairs.append((next_i, next_j))
            i, j = next_i + 1, next_j + 1
        runs: list[list[int]] = []
        for i, j in pairs[:-1]:
            if runs and (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (i, j):
                runs[-1][2] += 1
            else:
                runs.append([i, j, 1])
        return [*(Match(*run) for run in runs), Match(len(old), len(new), 0)]


def _anchors(old: list[str], new: list[str]) -> list[_Pair]:
    """The most unique lines that are in the same order in both."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[_Pair] = []  # of the best chain of each length
    before: dict[_Pair, _Pair | None] = {}
    for pair in ((i, places[line]) for i, line in enumerate(old) if line in places):
        length = bisect.bisect(ends, pair[1], key=lambda it: it[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and (earlier := before[chain[-1]]):
        chain.append(earlier)
    return chain[::-1]


def _between(old: list[str], new: list[str]) -> Iterator[_Pair]:
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    yield from ((at, at) for at in range(head))
    sizes = len(old) - head - tail, len(new) - head - tail
    pieces = math.ceil(max(sizes) / _PIECE) if min(sizes) else 0
    for piece in range(pieces):
        i, j, i_stop, j_stop = (head + it * n // pieces for n in (piece, piece + 1) for it in sizes)
        for a, b, size in SequenceMatcher(None, old[i:i_stop], new[j:j_stop]).get_matching_blocks():
            yield from ((i + a + at, j + b + at) for at in range(size))
    yield from ((len(old) - at, len(new) - at) for at in range(tail, 0, -1))


def _alike(old: list[str], new: list[str]) -> int:
    """How many lines they begin with in common."""
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
