"""Which lists, dicts, sets and arrays of a call are one and the same, and which it has changed.

Both sides number those parts as they meet them, so only plain data and the numbers cross. A value's
links are its number if it has been met before, or else its items' links by position.
"""

from __future__ import annotations

import copy
import operator
import sys
from typing import Any

from . import wire

_SCALARS = (int, float, str)


def _items_of(value: Any) -> Any:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, (list, tuple)) else ()


def _is_part(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return isinstance(value, (list, dict, set, *([numpy.ndarray] if numpy else ())))


class Parts:
    def __init__(self) -> None:
        self.met: list[Any] = []
        self._numbers: dict[int, int] = {}

    def links_in(self, value: Any) -> Any:
        """For a value that is to be sent."""
        if id(value) in self._numbers:
            return self._numbers[id(value)]
        self._meet(value)
        items = (it for it in enumerate(_items_of(value)) if type(it[1]) not in _SCALARS)
        return {at: links for at, item in items if (links := self.links_in(item)) != {}}

    def linked(self, value: Any, links: Any) -> Any:
        """A value that has been received, with its parts shared as they were."""
        if type(links) is int:
            return self.met[links]
        self._meet(value)
        items = [
            item if type(item) in _SCALARS else self.linked(item, links.get(at, {}))
            for at, item in enumerate(_items_of(value))
        ]
        if isinstance(value, tuple):
            return tuple(items)
        if isinstance(value, dict):
            value.update(zip(list(value), items))
        elif items:
            value[:] = items
        return value

    def carry_over(self, report: Any, links: Any) -> Any:
        """The scorer's side: changes the arguments, and returns the reply. Its input is untrusted."""
        reply, changes = self.linked(report, links)
        for number, contents in changes:
            if isinstance(part := self.met[number], (dict, set)):
                part.clear()
                part.update(contents)
            else:
                part[slice(None) if isinstance(part, list) else ...] = contents
        return reply

    def _meet(self, value: Any) -> None:
        if _is_part(value):
            self._numbers[id(value)] = len(self.met)
            self.met.append(value)


class Watch:
    """The solution's side, from before a call."""

    def __init__(self, arguments: Any, links: Any) -> None:
        self._parts = Parts()
        self.arguments = self._parts.linked(arguments, links)
        self._before = list(map(copy.copy, self._parts.met))

    def report(self, reply: Any) -> tuple[Any, Any]:
        """What `carry_over` takes. Raises WireError."""
        pairs = enumerate(zip(self._parts.met, self._before))
        changes = tuple((at, copy.copy(now)) for at, (now, then) in pairs if _differs(now, then))
        wire.encode((reply, changes))  # which refuses what is too deep to be walked
        return (reply, changes), self._parts.links_in((reply, changes))


def _differs(now: Any, then: Any) -> bool:
    if isinstance(now, dict):
        return _differs([*now, *now.values()], [*then, *then.values()])
    if isinstance(now, list):
        return len(now) != len(then) or any(map(operator.is_not, now, then))
    return bool(now != then) if isinstance(now, set) else wire.encode(now) != wire.encode(then)
