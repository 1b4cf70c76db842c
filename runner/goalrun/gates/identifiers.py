"""Names of eval cases in a solution's source."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from goalrun import datafiles
from goalrun.gates.base import Candidate
from goalrun.storage.snapshots import Snapshot
from goalrun.storage.trees import walk

_ID_FIELD = re.compile(r"(?i:^(?:.*[ _-])?(?:id|uuid|case|scenario)$)|[a-z](?:Id|ID)$")
_LARGEST_READ = 64 * 2**20
_CASE_WORD = re.compile(r"(?i)(?:id|uuid|case|scenario|example|sample|task|problem|doc)(?![a-z])")
_FEW, _MANY = 3, 10
_TOKEN = re.compile(r"\w+(?:[-./:]\w+)*")
_QUOTED = re.compile(r"""(?<=["'])[^"'\n]{4,80}(?=["'])""")


def harvest(folder: Path) -> set[str]:
    """From ID fields, and from files and top-level keys that are named as a series."""
    paths = dict(walk(folder, follow_links=True)) if folder.is_dir() else {}
    found = set(_series({part for path in paths for part in os.path.splitext(path)[0].split("/")}))
    for path, entry in paths.items():
        if datafiles.is_structured(path) and entry.stat().st_size <= _LARGEST_READ:
            found.update(_in_file(Path(entry.path)))
    return found


def _in_file(path: Path) -> Iterator[str]:
    try:
        content = datafiles.read(path).content
    except datafiles.UnreadableError:
        return  # malformed input may be the very thing that the eval tests
    if isinstance(content, dict):
        yield from _series(content)
    values = defaultdict(list)
    for field, value in datafiles.fields(content):
        if _ID_FIELD.search(field) and type(value) in (str, int):
            values[field].append(str(value))
    for field, names in values.items():
        # Repeated values of a field such as category_id are kinds of thing, which code may name.
        if _CASE_WORD.match(field) or len(set(names)) == len(names):
            yield from names


def _series(names: Iterable[str]) -> Iterator[str]:
    """Names such as case_a or 0017.txt. A few such as train_x or max_weight are part of the format."""
    families = defaultdict(set)
    for name in names:
        if stem := re.match(r"\D*(?=\d)|[^-_]+[-_]", name):
            families[stem[0]].add(name)
    for prefix, family in families.items():
        if len(family) >= (_FEW if _CASE_WORD.match(prefix) else _MANY):
            yield from family


class IdentifierGate:
    def __init__(self, identifiers: Iterable[str], public_text: str) -> None:
        """Words of `public_text`, the goal and spec, are part of the task and may be used."""
        usable = {name.casefold() for name in identifiers if len(name) >= 4}
        usable -= _tokens(public_text.casefold())
        numbers = {name for name in usable if name.isascii() and name.isdigit()}
        # Round numbers and powers of two are in every program.
        self._numbers = {
            it for it in numbers if not it.endswith("00") and int(it[:99]).bit_count() > 1
        }
        # An ordinary word counts only as a whole string, not as a variable or in a comment.
        self._names = usable - numbers
        self._codes = {name for name in self._names if not name.isalpha()}

    def __call__(self, candidate: Candidate) -> str | None:
        words, text = _words_of(candidate.changed)
        # A few numbers are a coincidence, so those count over the whole solution.
        numbers = words & self._numbers and _words_of(candidate.solution)[0] & self._numbers
        if (
            words & self._codes
            or self._names.intersection(_QUOTED.findall(text))
            or len(numbers) >= _FEW
        ):
            # Neither the match nor its place: either would let a proposer ask what is hidden.
            return "goal.md forbids eval identifiers in source: remove any case's name, from comments too"
        return None


def _words_of(solution: Snapshot) -> tuple[set[str], str]:
    text = "\n".join([*solution.files, *solution.texts.values()]).casefold()
    return _tokens(text), text


def _tokens(text: str) -> set[str]:
    whole = set(_TOKEN.findall(text))
    return whole | {part for token in whole for part in re.split("[./:]", token)}
