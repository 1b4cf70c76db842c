"""New names for entities, in the same format as the old."""

import re
import string
from collections import Counter
from collections.abc import Collection, Iterable
from random import Random

from goalrun.errors import UsageError

_WORD = re.compile(r"[^\W_]+")
_ALPHABETS = ("123456789", "aeiou", "bcdfghjklmnpqrstvwxyz")


def _prefix(name: str) -> str:
    found = re.match(r"[a-z]+(?:[-_:#/](?=.*\w)|(?=\d))", name)
    return found[0] if found else ""


class Renamer:
    def __init__(self, groups: Iterable[Collection[str]], random: Random) -> None:
        """Each group is one field's names. A common prefix, such as INV-, is format and stays."""
        groups = [
            sorted({name.lower() for name in group if _WORD.search(name)}) for group in groups
        ]
        self._random = random
        self._taken = {name for group in groups for name in group}
        self.new_names: dict[str, str] = {}
        for group in groups:
            prefixes = Counter(map(_prefix, group))
            for name in group:
                is_format = prefixes[_prefix(name)] >= max(2, len(group) / 20)
                if name not in self.new_names:
                    self.new_names[name] = self._invent(name, len(_prefix(name)) * is_format)
        self._most_words = max((len(_WORD.findall(name)) for name in self.new_names), default=0)

    def whole(self, name: str) -> str:
        """In the same capitals as it came."""
        new = self.new_names.get(name.lower())
        if new is None or len(new) != len(name):
            return new or name
        return "".join(b.upper() if a.isupper() else b for a, b in zip(name, new, strict=True))

    def within(self, text: str) -> str:
        """Also where a name is mentioned. A short or numeric one could be anything, and is left."""
        words, parts, done = list(_WORD.finditer(text)), [], 0
        for at, first in enumerate(words):
            for last in reversed(
                words[at : at + self._most_words] if first.start() >= done else []
            ):
                found = text[first.start() : last.end()]
                if found.lower() in self.new_names and len(found) > 2 and not found.isdigit():
                    parts += [text[done : first.start()], self.whole(found)]
                    done = last.end()
                    break
        return "".join([*parts, text[done:]])

    def _invent(self, name: str, kept: int) -> str:
        for attempt in range(200):
            # A series such as 1 to 9 fills its own format, and needs a longer one.
            template = name[kept:] + name[-1] * (attempt // 20)
            new = name[:kept] + "".join(map(self._like, template))
            if new not in self._taken:
                self._taken.add(new)
                return new
        raise UsageError("`probe.rename` could not find enough new names. Rename another field.")

    def _like(self, character: str) -> str:
        if character.isalpha() and character not in string.ascii_lowercase:
            character = "b"
        known = character.replace("0", "1")
        alphabet = next((it for it in _ALPHABETS if known in it), character)
        return self._random.choice(alphabet)
