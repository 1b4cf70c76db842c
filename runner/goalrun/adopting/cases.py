"""Splitting someone's cases into dev and a holdout, with the answers of both kept in the vault."""

import fnmatch
import re
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from goalrun import datafiles
from goalrun.adopting.draft import Draft
from goalrun.errors import UsageError
from goalrun.storage import sealing
from goalrun.storage.trees import is_within, walk
from goalrun.text import one_line, some

MAX_CASES = 20_000
# The words by which the files of one case differ.
_ROLE = re.compile(
    r"(?<![a-z])(?:in|inputs?|out|outputs?|expected|answers?|ans|labels?|gold|targets?|solutions?)(?![a-z])"
)
_ANSWER = re.compile(r"(?<![a-z])(?:out|outputs?|expected|answers?|ans|gold)(?![a-z])")
_encode = msgspec.json.Encoder(decimal_format="number").encode


@dataclass
class _Case:
    inputs: dict[str, bytes | Path] = field(default_factory=dict)
    answers: dict[str, bytes | Path] = field(default_factory=dict)


def answer_patterns(
    given: Sequence[str] | None, where: Path, choices: Sequence[str]
) -> Sequence[str]:
    """It is never guessed: a wrong guess would hand the answers to the solution."""
    if given is not None:
        return [] if list(given) == ["none"] else given
    listing = f"{where} has {one_line(some(choices, 8), 400)}."
    if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        print(
            f"{listing}\nWhich hold the answers? A pattern, a field, or none: ",
            end="",
            file=sys.stderr,
            flush=True,
        )
        if typed := sys.stdin.readline().strip():
            return answer_patterns([typed], where, choices)
    raise UsageError(
        f"{listing} Say which hold the answers, as in --answers '*.out', --answers expected or "
        "--answers none. Nothing was written."
    )


def is_answer(path: str, patterns: Sequence[str]) -> bool:
    """A pattern may name the path, the file, or a folder that it is in."""
    names = (path, *path.split("/"))
    return any(fnmatch.fnmatchcase(name, it.strip("/")) for name in names for it in patterns)


def split_cases(draft: Draft, source: Path, answers: Sequence[str] | None, share: float) -> bool:
    """Returns whether the cases have answers."""
    cases = _rows(source, answers) if source.is_file() else _files(source, answers)
    if not 1 + bool(share) <= len(cases) <= MAX_CASES:
        raise UsageError(f"{source} has {len(cases):,} cases, and needs from 2 to {MAX_CASES:,}.")
    held = min(len(cases) - 1, max(int(share > 0), round(share * len(cases))))
    holdout = set(secrets.SystemRandom().sample(sorted(cases), held))
    for name, case in cases.items():
        split = "holdout" if name in holdout else "dev"
        for part, files in (("inputs", case.inputs), ("answers", case.answers)):
            for path, content in files.items():
                if (split, part) == ("dev", "inputs"):
                    draft.files[f"eval/dev/{name}/{path}"] = content
                else:
                    draft.sealed.setdefault((split, part), {})[f"{name}/{path}"] = content
    draft.notes.append(
        f"{len(cases) - held} cases are in eval/dev/, and {held} are sealed as the holdout."
    )
    draft.notes += sealing.warnings_about(draft.root, source)
    return any(it.answers for it in cases.values())


def _files(source: Path, given: Sequence[str] | None) -> dict[str, _Case]:
    if not source.is_dir():
        raise UsageError(f"{source} does not exist. Name a folder of cases, or a file of rows.")
    paths = sorted(path for path, _ in walk(source, follow_links=True))
    patterns = answer_patterns(given, source, paths)
    if unmatched := [it for it in patterns if not any(is_answer(path, [it]) for path in paths)]:
        if all(it.endswith(".json") for it in paths):
            return {
                it[:-5].replace("/", "-"): _from_record(_read(source / it).content, patterns, it)
                for it in paths
            }
        raise UsageError(f"No file in {source} matches {some(unmatched)}. It has {some(paths)}.")
    # Folders are cases, unless they part the inputs from the answers.
    kinds: dict[str, set[bool]] = {}
    for path in paths:
        kinds.setdefault(path.rpartition("/")[0], set()).add(is_answer(path, patterns))
    is_parted = bool(patterns) and all(len(it) == 1 for it in kinds.values())
    # Each folder has one answer, and is a case whatever its files are called.
    answered = [it.rpartition("/")[0] for it in paths if is_answer(it, patterns)]
    by_folder = "" not in kinds and sorted(answered) == sorted(kinds) and not is_parted
    if suspects := [
        it
        for it in paths
        if patterns
        and not is_answer(it, patterns)
        and _ANSWER.search(it.rpartition("/")[2].lower())
    ]:
        raise UsageError(
            f"{some(suspects)} would reach the solution as input, and is named like an answer. "
            "Move it out, add it to --answers, or rename it."
        )
    cases: dict[str, _Case] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        key = folder.replace("/", "-") if by_folder else _case_of(path, is_parted)
        case = cases.setdefault(key, _Case())
        if name in (files := case.answers if is_answer(path, patterns) else case.inputs):
            raise UsageError(
                f"{source / path} and {files[name]!s} seem to be one case. Rename one."
            )
        files[name] = source / path
    if odd := [
        name for name, it in cases.items() if not it.inputs or (patterns and not it.answers)
    ]:
        raise UsageError(
            f"In {source}, {some(odd)} lacks an input or an answer. Give a case's files one name, as "
            "in 7.in and 7.out, or a folder of their own, and move other files out."
        )
    return cases


def _case_of(path: str, is_parted: bool) -> str:
    *folders, name = path.split("/")
    if is_parted and folders and (_ROLE.search(folders[0].lower()) or not folders[1:]):
        folders = folders[1:]
    stem = name.rpartition(".")[0] or name
    words = _ROLE.sub(" ", " ".join([*folders, stem]).lower())
    return "-".join(re.findall(r"[^\W_]+", words)) or "case"


def _rows(source: Path, given: Sequence[str] | None) -> dict[str, _Case]:
    records = _read(source).content if datafiles.is_structured(source.name) else None
    if not isinstance(records, list) or not records or not isinstance(records[0], dict):
        raise UsageError(
            f"{source} must be a folder, or CSV, JSON or JSON Lines with a record for each case."
        )
    if source.suffix.lower() in (".csv", ".tsv"):
        names = {it: it.strip() for it in records[0] if any(row[it] or it for row in records)}
        if len(set(names.values())) == len(names):
            records = [{tidy: row[it] for it, tidy in names.items()} for row in records]
    spelt = {it.lower(): it for it in records[0]} | {it: it for it in records[0]}
    asked = answer_patterns(given, source, list(records[0]))
    fields = [spelt.get(it) or spelt.get(it.lower(), it) for it in asked]
    return {f"row-{n:05}": _from_record(it, fields, f"row {n}") for n, it in enumerate(records, 1)}


def _from_record(record: object, fields: Sequence[str], where: str) -> _Case:
    if not isinstance(record, dict) or any(it not in record for it in fields):
        has = f" It has {some(map(repr, record), 12)}." if isinstance(record, dict) else ""
        raise UsageError(f"{where} has no field {some(fields)}, and no file matches that.{has}")
    answer = record[fields[0]] if len(fields) == 1 else {it: record[it] for it in fields}
    rest = {name: it for name, it in record.items() if name not in fields}
    written = answer.encode() if isinstance(answer, str) else _encode(answer)
    return _Case({"input.json": _encode(rest) + b"\n"}, {"answer": written} if fields else {})


def _read(path: Path) -> datafiles.DataFile:
    try:
        return datafiles.read(path)
    except datafiles.UnreadableError as error:
        raise UsageError(f"{path} cannot be read: {error}.") from None


def refuse_if_visible(root: Path, source: Path, visible: Sequence[str]) -> None:
    if source.resolve().is_relative_to(root):
        path = source.resolve().relative_to(root).as_posix()
        if other := next(
            (it for it in visible if is_within(path, it) or is_within(it, path) or path == "."),
            None,
        ):
            raise UsageError(
                f"{source} overlaps {other}, which solutions can read. Move the cases out of it."
            )
