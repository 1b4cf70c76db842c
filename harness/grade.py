"""Packs every stream with the solution's priorities, and counts the bins. spec.md has the rules."""

import json
from pathlib import Path

import numpy as np

FAILING_EXCESS = 0.04


class Packing:
    def __init__(self, family, number, capacity, items):
        self.family, self.name = family, f"{family}-{number}"
        self.items = items
        self.lower_bound = -(-sum(items) // capacity)
        self.room = np.full(len(items) + 1, float(capacity))
        self.used = 0
        self.offered = None

    def offer(self, step):
        """The room in each open bin that fits the item, then in one empty bin."""
        self.offered = (self.room[: self.used + 1] >= self.items[step]).nonzero()[0]
        return self.room[self.offered]

    def place(self, step, priorities):
        chosen = int(self.offered[priorities.argmax()])
        self.room[chosen] -= self.items[step]
        self.used = max(self.used, chosen + 1)


def checked(answers, packings):
    """The answers as arrays, or None unless each has one finite number for each bin offered."""
    try:
        arrays = [np.asarray(answer, dtype=float) for answer in answers]
    except (TypeError, ValueError, OverflowError):
        return None
    if [array.shape for array in arrays] != [packing.offered.shape for packing in packings]:
        return None
    return arrays if np.isfinite(np.concatenate(arrays)).all() else None


def score(solution):
    packings = [
        Packing(path.stem, number, **json.loads(line))
        for path in sorted(Path("eval/dev/streams").glob("*.jsonl"))
        for number, line in enumerate(path.read_text().splitlines())
    ]
    # All the streams advance together, one item each per crossing. No stream is ever seen ahead.
    for step in range(max(len(packing.items) for packing in packings)):
        active = [packing for packing in packings if step < len(packing.items)]
        answers = solution.priority.map(
            [float(packing.items[step]) for packing in active],
            [packing.offer(step) for packing in active],
        )
        if (arrays := checked(answers, active)) is None:
            return {"failure": "priority() must return one finite number for each bin"}
        for packing, priorities in zip(active, arrays, strict=True):
            packing.place(step, priorities)

    cases = {packing.name: packing.lower_bound / packing.used for packing in packings}
    categories = {
        family: float(np.mean([cases[it.name] for it in packings if it.family == family]))
        for family in dict.fromkeys(packing.family for packing in packings)
    }
    spare = sum(packing.used - packing.lower_bound for packing in packings)
    return {
        "categories": categories,
        "composite": float(np.mean(list(categories.values()))),
        "failingCount": sum(it.used > it.lower_bound * (1 + FAILING_EXCESS) for it in packings),
        "cases": cases,
        "feedback": f"{spare} bins above the lower bound, over {len(packings)} streams.",
    }
