"""Which parts of a call's arguments were changed, or are shared with its result.

Both sides number the parts in the same way, so only plain data and those numbers cross.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from typing import Any

from . import wire


def _items_of(value: Any) -> Any:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, (list, tuple)) else ()


def parts_of(value: Any) -> Iterator[Any]:
    """Everything in it that can be changed in place."""
    numpy = sys.modules.get("numpy")
    if isinstance(value, (list, dict, set)) or (numpy and isinstance(value, numpy.ndarray)):
        yield value
    for item in _items_of(value):
        if type(item) not in (int, float, str):
            yield from parts_of(item)


class Watch:
    """The solution's side, from before a call."""

    def __init__(self, arguments: Any) -> None:
        self._arguments, self._before = arguments, wire.encode(arguments)
        self._parts = list(parts_of(arguments))
        self._numbers = {id(part): number for number, part in enumerate(self._parts)}

    def report(self, result: Any) -> tuple[Any, dict[int, Any]]:
        """The links in the result, and each changed part with its own. Raises WireError."""
        changes = {}
        if wire.encode(self._arguments) != self._before:
            originals = parts_of(wire.receive(io.BytesIO(self._before)))
            for number, (part, original) in enumerate(zip(self._parts, originals)):
                if wire.encode(part) != wire.encode(original):
                    changes[number] = part, self._links_in(part)
        wire.encode(result)  # which refuses one that holds itself
        return self._numbers.get(id(result), self._links_in(result)), changes

    def _links_in(self, value: Any) -> dict[int, Any]:
        """By position: a part's number, or the links further down."""
        links: dict[int, Any] = {}
        for position, item in enumerate(_items_of(value)):
            if id(item) in self._numbers:
                links[position] = self._numbers[id(item)]
            elif deeper := self._links_in(item):
                links[position] = deeper
        return links


def carry_over(arguments: Any, result: Any, links: Any, changes: Any) -> Any:
    """The scorer's side. All but `arguments` is untrusted. Returns the result with its links."""
    parts = list(parts_of(arguments))
    for number, (contents, inner) in changes.items():
        part, contents = parts[number], _linked(contents, inner, parts)
        if isinstance(part, (dict, set)):
            part.clear()
            part.update(contents)
        elif isinstance(part, list):
            part[:] = contents
        elif part.flags.writeable:
            part[...] = contents
    return _linked(result, links, parts)


def _linked(value: Any, links: Any, parts: list[Any]) -> Any:
    if type(links) is int:
        return parts[links]
    if not links:
        return value
    items = list(_items_of(value))
    for position, deeper in links.items():
        items[position] = _linked(items[position], deeper, parts)
    return dict(zip(value, items)) if isinstance(value, dict) else type(value)(items)
