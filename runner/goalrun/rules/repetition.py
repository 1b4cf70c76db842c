"""A plan that has been tried again and again to no effect is not worth another long job."""

import re

from goalrun.records.history import History

REPEATS = 3


def is_repeated(history: History, hypothesis: str, solution: str) -> bool:
    """Whether each of the last few cycles had these words or these files, and kept nothing."""
    recent = history.cycles[-REPEATS:]
    return len(recent) == REPEATS and all(
        not cycle.kept
        and any(
            it.solution == solution or _words(it.hypothesis) == _words(hypothesis) != []
            for it in cycle.proposals
        )
        for cycle in recent
    )


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:\.\d+)?", text.casefold())
