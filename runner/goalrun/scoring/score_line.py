"""The one JSON line that a scorer gives."""

import json
import math
import re
import struct
from typing import Any

import msgspec

from goalrun.text import clip, one_line, printable, some

MAX_FEEDBACK = 2000
MAX_CATEGORIES = 1000
MAX_CASES = 500_000
MAX_NAME = 200
MAX_MAGNITUDE = 1e150  # so that a variance of scores is still finite
_FEWEST_RESIDUALS, _MOST_RESIDUALS = 8, 64
_VOID = re.compile(rb"^[^\S\n]*(?:\x1b\[[\d;]*m)?VOID\b", re.MULTILINE)
EXAMPLE = '{"categories": {"name": 0.5}, "composite": 0.5, "failingCount": 1}'


class Score(msgspec.Struct, frozen=True, omit_defaults=True):
    categories: dict[str, float]
    composite: float
    failing_count: int | None = msgspec.field(default=None, name="failingCount")
    cases: dict[str, float] | None = None
    feedback: str | None = None

    def repeats(self, other: "Score") -> bool:
        return self.aggregate() == other.aggregate()

    def aggregate(self) -> "Score":
        return Score(self.categories, self.composite, self.failing_count)


class BadScoreLineError(Exception):
    """Its message quotes nothing that the scorer printed, which may hold answers."""


class DeclaredFailureError(Exception):
    """The scorer printed {"failure": "why"}: the solution's output is not valid."""


def parse_score_line(stdout: bytes, metric: str | None = None) -> Score:
    """`metric` is what goal.md calls the composite."""
    if b"VOID" in stdout and _VOID.search(stdout):
        raise BadScoreLineError("said VOID")
    objects = list(filter(None, map(_as_object, stdout.splitlines())))
    if not (found := list(filter(_is_result, objects))):
        objects += filter(None, [_as_object(stdout[stdout.rfind(b"\n{") + 1 :])])  # indented
        found = list(filter(_is_result, objects)) or [_plain_line(stdout, objects, metric)]
    if len(found) > 1:
        # One of them may be the solution's own text, echoed.
        raise BadScoreLineError(f"printed {len(found)} score lines, and there must be one")
    line = found[0]
    if "composite" not in line:
        raise DeclaredFailureError(_text(line["failure"]))
    failing = line.get("failingCount")
    if failing is not None and not (
        0 <= _finite(failing, "failingCount") < 2**53 and failing % 1 == 0
    ):
        raise BadScoreLineError("gave a failingCount that is not a count")
    for member, most in (("categories", MAX_CATEGORIES), ("cases", MAX_CASES)):
        if isinstance(given := line.get(member), dict | list) and len(given) > most:
            raise BadScoreLineError(f"gave more than {most:,} {member}; group them into fewer")
    categories, cases = _named_numbers(line.get("categories", {}), "categories"), line.get("cases")
    if isinstance(cases, list):
        cases = {str(index): value for index, value in enumerate(cases)}
    return Score(
        categories=categories,
        composite=_finite(line["composite"], "the composite"),
        failing_count=None if failing is None else int(failing),
        cases=None if cases is None else _named_numbers(cases, "cases"),
        feedback=_text(line["feedback"]) if line.get("feedback") else None,
    )


def _plain_line(stdout: bytes, objects: list[dict[str, Any]], metric: str | None) -> dict[str, Any]:
    from goalrun.scoring.plain_scores import AmbiguousScoreError, plain_line

    try:
        if line := plain_line(stdout.decode("utf-8-sig", "replace"), objects, metric):
            return line
    except AmbiguousScoreError as error:
        raise BadScoreLineError(str(error)) from None
    raise BadScoreLineError(f"printed no score line such as `score: 0.5` or {EXAMPLE}")


def shortfall(score: Score, baseline: Score) -> str | None:
    """Dropping a hard case or category would raise a mean without solving anything."""
    if missing := baseline.categories.keys() - score.categories.keys():
        return f"its score lacks the categories {one_line(some(sorted(missing)))}"
    if added := score.categories.keys() - baseline.categories.keys():
        return f"its score has {len(added)} categories that the baseline's has not"
    if (score.cases or {}).keys() != (baseline.cases or {}).keys():
        return "its score does not cover the same cases as the baseline's"
    return None


def residuals_of(score: Score, minimise: bool) -> bytes:
    """How far some cases are from perfect, where that is known: 0 if minimised, else 1."""
    distances = [it if minimise else 1 - it for _, it in sorted((score.cases or {}).items())]
    if len(distances) < _FEWEST_RESIDUALS or min(distances) < 0:
        return b""
    chosen = distances[:: math.ceil(len(distances) / _MOST_RESIDUALS)]
    return struct.pack(f"<{len(chosen)}d", *chosen)


def _as_object(line: bytes) -> dict[str, Any] | None:
    line = line.strip()
    if not line.startswith(b"{"):
        return None
    try:
        value: dict[str, Any] = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value


def _is_result(line: dict[str, Any]) -> bool:
    return "composite" in line or line.keys() == {"failure"}


def _text(value: object) -> str:
    return clip(printable(value if isinstance(value, str) else json.dumps(value)), MAX_FEEDBACK)


def _finite(value: object, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise BadScoreLineError(f"gave something other than a number for {what}")
    if abs(value) > MAX_MAGNITUDE or math.isnan(value):
        raise BadScoreLineError(f"gave NaN, infinity or more than {MAX_MAGNITUDE:g} for {what}")
    return float(value)


def _named_numbers(values: object, member: str) -> dict[str, float]:
    if not isinstance(values, dict):
        raise BadScoreLineError(f"gave {member} that are not an object of names and numbers")
    if any(len(name) > MAX_NAME or printable(name) != name for name in values):
        raise BadScoreLineError(
            f"gave {member} with a name that is unprintable or over {MAX_NAME} characters; rename it"
        )
    what, may_pass_or_fail = f"one of its {member}", member == "cases"
    return {
        name: float(it) if may_pass_or_fail and isinstance(it, bool) else _finite(it, what)
        for name, it in values.items()
    }
