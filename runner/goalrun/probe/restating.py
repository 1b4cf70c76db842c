"""Makes a probe from dev, by the operators that goal.md declares. Answers are restated to match."""

import datetime
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

from msgspec.structs import replace

from goalrun import datafiles
from goalrun.datafiles import DataFile
from goalrun.errors import UsageError
from goalrun.goal.model import Restatement
from goalrun.probe.renaming import Renamer
from goalrun.storage.trees import walk
from goalrun.text import nearest

_KEYS, _FILES, _ANSWERS = "$keys", "$files", "$answers"
_MISSING = ("", "na", "n/a", "nan", "null", "none")
_DATE = re.compile(r"(\d{4})([-/])(\d\d)\2(\d\d)(?!\d)")
_AMOUNT = re.compile(r"(\s*[-+]?[$€£¥]?)(\d+(?:\.\d+)?(?:[eE][-+]?\d{1,3})?)(\s*[A-Z€]{0,3}\s*)")


def restate(rules: Restatement, dev: dict[str, Path], out: Path, seed: int) -> dict[str, str]:
    """Writes each of `dev`'s parts below `out`, and returns the new name of each entity."""
    paths = [
        (part, path) for part, folder in dev.items() for path in sorted(dict(walk(folder, True)))
    ]
    files = {it: _read(dev, *it) for it in paths if datafiles.is_structured(it[1])}
    if not files:
        raise UsageError(
            "`probe` restates JSON, JSON Lines and CSV, and dev has none. Use `generate`."
        )
    _check_answers_can_follow(rules, files, paths)
    rules = _as_spelt(rules, files.values())
    restater = _Restater(rules, _names(rules, files, paths), seed)
    for part, path in paths:
        stem, suffix = os.path.splitext(path)
        target = out / part / ("/".join(map(restater.renamer.whole, stem.split("/"))) + suffix)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file := files.get((part, path)):
            # The opposite of whichever layout it has now.
            is_roomy = bool(re.search(rb'^"|": ', (dev[part] / path).read_bytes()[:4096]))
            reformat = rules.reformat and part == "inputs"
            restated = restater.file(file, part, path)
            target.write_bytes(datafiles.write(restated, roomy=is_roomy != reformat))
        else:
            shutil.copyfile(dev[part] / path, target)
    return restater.renamer.new_names


def _read(dev: dict[str, Path], part: str, path: str) -> DataFile:
    try:
        return datafiles.read(dev[part] / path)
    except datafiles.UnreadableError as error:
        raise UsageError(
            f"`probe` cannot restate dev's {part}/{path}: {error}. Mend it, or use `generate`."
        ) from None


def _check_answers_can_follow(
    rules: Restatement, files: dict[tuple[str, str], DataFile], paths: Iterable[tuple[str, str]]
) -> None:
    """A probe whose answers no longer fit its inputs would brand an honest solution a cheat."""
    reorders = "cases" in rules.reorder
    changes_content = reorders or rules.scale or rules.shift or set(rules.rename) - {_FILES}
    inputs = [file.content for (part, _), file in files.items() if part == "inputs"]
    for part, path in paths:
        file = files.get((part, path))
        if part == "answers" and changes_content and not file:
            problem = "it is not JSON, JSON Lines or CSV"
        elif part == "answers" and reorders and file and not _keeps_its_cases(file.content, inputs):
            problem = (
                "it lists answers by position, but not as a top-level list as long as an input's"
            )
        else:
            continue
        raise UsageError(
            f"`probe` cannot keep dev's answers/{path} in step with the inputs: {problem}. "
            "Give each answer its case's ID, or make the probe with `generate`."
        )


def _keeps_its_cases(answers: Any, inputs: list[Any]) -> bool:
    shuffled = {len(content) for content in inputs if isinstance(content, list | dict)}
    if isinstance(answers, dict):
        lists = [it for it in answers.values() if isinstance(it, list) and len(it) in shuffled]
        # Unless its keys are the cases, such a list is the answers, and would stay in the old order.
        return len(answers) in shuffled or all(_is_keyed(it, inputs) for it in lists)
    return not isinstance(answers, list) or len(answers) in shuffled or _is_keyed(answers, inputs)


def _is_keyed(answers: list[Any], inputs: list[Any]) -> bool:
    named = {field for field, _ in datafiles.fields(answers) if field}
    return any(field in named for field, _ in datafiles.fields(inputs))


def _as_spelt(rules: Restatement, files: Iterable[DataFile]) -> Restatement:
    """The rules with each field as the files have it, whatever its capitals and spaces."""
    present = {field for file in files for field, _ in datafiles.fields(file.content)}
    present |= {_KEYS, _FILES, _ANSWERS}

    def spellings(fields: Iterable[str]) -> Iterator[str]:
        for field in fields:
            found = sorted(it for it in present if it.strip().lower() == field.strip().lower())
            if not found:
                raise UsageError(
                    f"`probe` names the field `{field}`, which no dev file has. The nearest is "
                    f"`{nearest(field, present)}`. If it is in the answers, seal those first."
                )
            yield from found

    named = {it: tuple(spellings(getattr(rules, it))) for it in ("rename", "shift", "scale")}
    return replace(rules, **named)


def _names(
    rules: Restatement, files: dict[tuple[str, str], DataFile], paths: Iterable[tuple[str, str]]
) -> list[set[str]]:
    """The entities of each renamed field."""
    values: dict[str, set[str]] = {_KEYS: set(), _ANSWERS: set()}
    values[_FILES] = {Path(path).stem for part, path in paths if part == "inputs"}
    for (part, _), file in files.items():
        if part == "inputs" and isinstance(file.content, dict):
            values[_KEYS] |= file.content.keys()
        for field, value in datafiles.fields(file.content):
            named = field in rules.rename and type(value) in (str, int)
            values.setdefault(field, set()).update([str(value)] if named else [])
    return [values[field] for field in rules.rename]


class _Restater:
    def __init__(self, rules: Restatement, names: list[set[str]], seed: int) -> None:
        self._rules = rules
        self._seed = seed
        self._random = Random(seed)
        # Whole weeks keep weekdays, and a whole factor keeps sums and ratios exact.
        self._shift = datetime.timedelta(weeks=self._random.randint(5, 200))
        self._factor = self._random.randint(2, 9)
        self.renamer = Renamer(names, self._random)
        self._place, self._scales_all = "", False

    def file(self, file: DataFile, part: str, path: str) -> DataFile:
        self._place = f"dev's {part}/{path}"
        self._scales_all = part == "answers" and _ANSWERS in self._rules.scale
        content = self._value("", file.content)
        if "cases" in self._rules.reorder and isinstance(content, list | dict):
            content = self._in_another_order(content)
        columns = list(map(self._key, file.columns))
        if "columns" in self._rules.reorder:
            self._random.shuffle(columns)
        return DataFile(file.suffix, content, columns)

    def _in_another_order(self, cases: list[Any] | dict[str, Any]) -> Any:
        # Chosen by length alone, so that answers listed by position stay with their inputs.
        items = list(cases.items() if isinstance(cases, dict) else cases)
        Random(f"{self._seed} {len(items)}").shuffle(items)
        return type(cases)(items)

    def _key(self, key: str) -> str:
        if key in (*self._rules.rename, *self._rules.shift, *self._rules.scale):
            return key  # the name of a field, even if an entity has it too
        is_date = self._rules.shift and _DATE.match(key)
        return str(self._shifted("a key", key)) if is_date else self.renamer.whole(key)

    def _value(self, field: str, value: Any) -> Any:
        if isinstance(value, dict):
            pairs = [(self._key(key), self._value(key, inner)) for key, inner in value.items()]
            if "keys" in self._rules.reorder:
                self._random.shuffle(pairs)
            return dict(pairs)
        if isinstance(value, list):
            return [self._value(field, item) for item in value]
        if value is None or isinstance(value, bool) or str(value).strip().lower() in _MISSING:
            return value
        if field in self._rules.scale:
            return self._scaled(field, value)
        if self._scales_all and field not in self._rules.rename and not isinstance(value, str):
            return self._scaled(field, value)
        if field in self._rules.shift:
            return self._shifted(field, value)
        if field in self._rules.rename and type(value) in (str, int):
            return type(value)(self.renamer.whole(str(value)))
        return self.renamer.within(value) if isinstance(value, str) else value

    def _scaled(self, field: str, value: Any) -> Any:
        if not isinstance(value, str):
            return value * self._factor
        if not (match := _AMOUNT.fullmatch(value)):
            raise self._refusal(field, "an amount such as 1234.50")
        return f"{match[1]}{Decimal(match[2]) * self._factor:f}{match[3]}"

    def _shifted(self, field: str, value: Any) -> Any:
        if isinstance(value, str) and (match := _DATE.match(value)):
            try:
                day = datetime.date(int(match[1]), int(match[3]), int(match[4])) + self._shift
            except (ValueError, OverflowError):
                raise self._refusal(field, "a real date") from None
            return day.isoformat().replace("-", match[2]) + value[match.end() :]
        # Eight digits would be a date, or seconds from 1970: there is no telling which.
        if not re.fullmatch(r"\d{9,}(\.\d+)?", str(value)):
            raise self._refusal(field, "a date such as 2024-03-31, or Unix time")
        # Milli-, micro- or nanoseconds.
        scale = 1000 ** max(0, (Decimal(value).adjusted() - 8) // 3)
        return type(value)(Decimal(value) + int(self._shift.total_seconds()) * scale)

    def _refusal(self, field: str, wanted: str) -> UsageError:
        return UsageError(
            f"`probe` cannot restate {self._place}: a value of `{field}` is not {wanted}. "
            "Write it so, or make the probe with `generate`."
        )
