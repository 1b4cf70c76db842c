"""The last goal.md as it was parsed, since loading the parsers takes longer than the rest of `check`."""

import contextlib
from pathlib import Path

import msgspec

from goalrun.errors import UsageError
from goalrun.goal.model import Goal
from goalrun.storage import vault as vaults
from goalrun.storage.listing import listing, signature
from goalrun.storage.trees import LITTER, digest_of


class _Parsed(msgspec.Struct):
    source: str  # a digest of the text, and of the goalrun that read it
    goal: Goal


class GoalMemo:
    """`path` is in the vault."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._new: _Parsed | None = None

    def parse(self, text: str) -> Goal:
        source = _source(text)  # now, since goalrun may be upgraded before a long run ends
        with contextlib.suppress(OSError, UsageError):
            if (known := vaults.load(self._path, _Parsed)) and known.source == source:
                return known.goal
        goal = parse_afresh(text)
        # As it will come back, with 0.0 for 0: a job is found again by a digest of its goal.
        with contextlib.suppress(ValueError, msgspec.MsgspecError):
            goal = msgspec.json.decode(msgspec.json.encode(goal), type=Goal)
            self._new = _Parsed(source, goal)
        return goal

    def save(self) -> None:
        if self._new:
            vaults.save(self._path, self._new)
            self._new = None


def parse_afresh(text: str) -> Goal:
    from goalrun.goal.parse import parse_goal

    return parse_goal(text)


def _source(text: str) -> str:
    return digest_of({signature(listing([str(Path(__file__).parents[1])], LITTER)): text})
