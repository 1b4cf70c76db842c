"""Scores as existing scorers print them: `name: value`, `METRIC name=value` or a bare number."""

import re
from typing import Any

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?) ?%?"
_NAME = r"(?P<marked>METRIC +)?(?P<name>[a-z_][\w@/.()-]{0,60}(?: [\w@/.()-]{1,30}){0,3}) *[:=]"
_NAMED = re.compile(rf"{_NAME}\s*(?P<value>{_NUMBER})", re.IGNORECASE)
_NEARLY_NAMED = re.compile(rf"{_NAME}\s*(?:[\w.]+\()?[-+]?\.?\d", re.IGNORECASE)  # such as 8/10
_TEST_SUMMARY = re.compile(
    r"=* ?(?:\d{1,9} (?:tests? )?(?:x?passed|x?failed|errors?|skipped|deselected|warnings?)[,;.]? ?){1,9}"
    r"(?:in [\d.]{1,12}s(?: \([\d:]{1,12}\))?)?(?: =*)?"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_USUAL_NAMES = ("composite", "combinedscore", "finalscore", "score")
_IS_METRIC = re.compile("score|acc|loss|error|f1|auc|mse|reward|test|pass|result").search
_LONGEST_LINE = 300
_UNREAD = "printed a name with more than a plain number after it; print the score as `score: 0.8`"


class AmbiguousScoreError(Exception):
    """Like any complaint about a score line, it quotes nothing that the scorer printed."""


def plain_line(
    text: str, objects: list[dict[str, Any]], metric: str | None
) -> dict[str, Any] | None:
    """The metric is also the one category, so that no later trial can be read by another name."""
    lines = [it.strip() for it in _COLOUR.sub("", text).splitlines() if it.strip()]
    matches = [it for line in lines if len(line) < _LONGEST_LINE and (it := _NAMED.fullmatch(line))]
    marked = [(it["name"], _value(it["value"])) for it in matches if it["marked"]]
    pairs = [(it["name"], _value(it["value"])) for it in matches]
    pairs += [
        (name, it) for found in objects for name, it in found.items() if type(it) in (int, float)
    ]
    is_bare = bool(lines and re.fullmatch(_NUMBER, lines[-1], re.IGNORECASE))
    printed = {_key(name) for name, _ in marked or pairs}
    stated = _key(metric) if metric and _key(metric) not in _USUAL_NAMES else None
    known = {_key(name) for name, _ in pairs}
    if not (key := next((it for it in (stated, *_USUAL_NAMES) if it in known), None)):
        short = (it for it in lines if len(it) < _LONGEST_LINE and not _NAMED.fullmatch(it))
        unread = {_key(it["name"]) for line in short if (it := _NEARLY_NAMED.match(line))}
        if unread & {stated, *_USUAL_NAMES} and not marked:
            raise AmbiguousScoreError(_UNREAD)
        if not marked and (summaries := list(filter(_TEST_SUMMARY.fullmatch, lines))):
            return _tests_passed(summaries)
        if is_bare and not marked:
            return {"composite": _value(lines[-1])}
        if not printed:
            return None
        if stated or len(printed) > 1:
            which = f"none that is called {metric}" if stated else "several"
            raise AmbiguousScoreError(
                f"printed named numbers, and {which}; name the score with `metric:`"
            )
        (key,) = printed
        if any(map(_IS_METRIC, unread)) and not (marked or _IS_METRIC(key)):
            raise AmbiguousScoreError(f"{_UNREAD}, or name the score with `metric:`")
    chosen = [it for it in marked if _key(it[0]) == key] or [
        it for it in pairs if _key(it[0]) == key
    ]
    # Through text, because a JSON integer can be too large for float().
    if len({repr(float(str(value))) for _, value in chosen}) > 1:
        raise AmbiguousScoreError("printed its metric with several values, and there must be one")
    name, value = chosen[0]
    # Only METRIC lines are meant for a reader. Any other could be an answer.
    others = ", ".join(f"{other} {it:g}" for other, it in marked if _key(other) != key)
    return {"categories": {name.lower(): value}, "composite": value, "feedback": others}


def _tests_passed(summaries: list[str]) -> dict[str, Any]:
    """A count, since a share would rise when failing tests are made to vanish."""
    if len(summaries) > 1:
        raise AmbiguousScoreError("printed several counts of tests, and there must be one")
    counts = {
        word: int(count) for count, word in re.findall(r"(\d+) (?:tests? )?(\w+)", summaries[0])
    }
    passed = counts.get("passed", 0)
    failing = sum(counts.get(it, 0) for it in ("failed", "error", "errors"))
    return {"categories": {"passed": passed}, "composite": passed, "failingCount": failing}


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _value(written: str) -> float:
    return round(float(written[:-1]) / 100, 14) if written.endswith("%") else float(written)
