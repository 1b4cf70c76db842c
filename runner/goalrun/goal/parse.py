"""goal.md's text in, a Goal out."""

import posixpath
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from goalrun.errors import UsageError
from goalrun.goal import prose
from goalrun.goal.document import Sentence, sentences, split_front_matter
from goalrun.goal.enforcement import how_enforced, splits_needed, unless_zero_is_best
from goalrun.goal.model import Clause, Fact, Goal
from goalrun.goal.phrases.bar import LOSS_METRIC, USUAL_METRIC
from goalrun.goal.wording import normalise
from goalrun.scoring.score_line import MAX_MAGNITUDE
from goalrun.text import parse_size
from goalrun.yaml_settings import Setting, read_settings

MAX_AMOUNT = 1e15
_SCORES = ("bar.", "min_gain", "certify.", "failure_scores", "stages")
_SIZES = ("limits.memory", "limits.disk", "limits.output", "anti_goals.data_file")
_PATHS = ("solution", "dockerfile", "requirements")
_PATH_LISTS = (
    "scorer_only",
    "shared",
    "controls.good",
    "controls.bad",
    "certify.regimes",
    "certify.known_methods",
)
_SMALLEST = {"limits.memory": "64MiB", "limits.disk": "1MiB"}
_WANTS_LESS = re.compile(
    r"(?<!while )(?<!not )\bminimi[sz]|\bas (?:low|small|fast) as\b|"
    r"^(?:goal: )?(?:reduce|lower|decrease)\b(?! is)|\b(?:lower|fewer|less)\b.{0,12}\bbetter|"
    r"(?:^|\blowest (?:\S+ )?)\S*(?:loss|error|bpb|rmse|mse|mae|latency)\b(?!\W*\w+ \w+ \w+)|"
    r"\blowest (?:cost|score)|^(?:goal: )?(?:cut|shrink|shorten|speed up)\b|"
    r"\b(?:get|bring|drive|push|force)\b.{1,50}\bdown\b|"
    r"\bmake\b.{1,50}\b(?:faster|quicker|smaller|shorter|cheaper)\b|"
    r"\b(?:score|metric|composite) is (?:\S+ ){0,4}(?:(?:run)?time|latency|loss|error|cost|size)\b",
    re.IGNORECASE,
)
# Further on, these are as often advice.
_OPENS_WANTING_LESS = re.compile(
    r"(?:\b(?:is|want|aim) to |^\W+ )(?:reduce|decrease|lower)\b(?! is)|\bas few\b.*\bas possible|"
    r"\bfind the (?:shortest|smallest|fewest|cheapest)\b|\b(?:shorter|faster) is better|"
    r"\b(?:optimi[sz]e|improve|metric:) (?:\S+ ){0,2}(?:\S*loss|error rate|bpb|r?mse|mae|latency)\b",
    re.IGNORECASE,
)
_POSITIVE = re.compile(
    r"(budget|holdout|limits)\.(?!gpus)|anti_goals\.(data|lit)|\w+_(cycles|every|after|hours)$"
)


def parse_goal(text: str) -> Goal:
    yaml, first_line, markdown = split_front_matter(text)
    facts: list[Fact] = []
    clauses: list[Clause] = []
    for setting in read_settings(yaml, "goal.json", "goal.md", first_line):
        facts.append(fact := Fact(setting.name, _typed(setting), setting.line))
        shown = setting.value if isinstance(setting.value, str) else _as_json(setting.value)
        as_sentence = Sentence(f"{setting.name}: {shown}", setting.line, "front_matter", True)
        clauses.append(_clause(as_sentence, prose.Reading([fact])))
    stated = list(sentences(markdown))
    unreadable = []
    for sentence in stated:
        try:
            reading = prose.read(sentence)
        except UsageError as error:
            unreadable.append(str(error))
            continue
        facts += reading.facts
        if reading.facts or not (sentence.is_heading or sentence.text.endswith(":")):
            clauses.append(_clause(sentence, reading))
    if unreadable:
        raise UsageError("\n".join(unreadable[:10]))
    values = _agreed(facts)
    _check_nothing_is_missing(values, facts, stated)
    nested = _nested(values) | {"prose": markdown.strip(), "clauses": clauses}
    goal = msgspec.convert(nested, Goal, strict=False)
    if goal.minimise:
        goal = replace(goal, clauses=tuple(map(unless_zero_is_best, goal.clauses)))
    if goal.is_long and "limits.output" not in values:  # hours of a progress bar are no flood
        return replace(goal, limits=replace(goal.limits, output=2**30))
    return goal


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _typed(setting: Setting) -> Any:
    if setting.name in _SIZES:
        size, smallest = parse_size(setting.value), _SMALLEST.get(setting.name, "1B")
        if size < parse_size(smallest):
            raise UsageError(
                f"goal.md:{setting.line}: `{setting.name}` must be at least {smallest}."
            )
        return size
    if setting.name in _PATHS and isinstance(setting.value, str):
        return _inside(setting.value, setting)
    if setting.name in _PATH_LISTS:
        return [_inside(path, setting) for path in setting.value]
    return setting.value.strip() if isinstance(setting.value, str) else setting.value


def _inside(path: str, setting: Setting) -> str:
    tidy = posixpath.normpath(path.strip())
    if tidy.startswith("/") or tidy.split("/")[0] in (".", "..") or re.search(r"[\\\0]", tidy):
        raise UsageError(
            f"goal.md:{setting.line}: `{setting.name}` must name a path below the campaign's "
            f"folder, with forward slashes, not {path!r}."
        )
    return tidy


def _clause(sentence: Sentence, reading: prose.Reading) -> Clause:
    hows = how_enforced(reading.facts)
    enforced = bool(hows) and all(hows) and reading.whole
    how = "; ".join(filter(None, hows)) or None
    if how and not enforced:
        how = f"enforced only in part: {how}"
    return Clause(
        sentence.line, sentence.section, sentence.text, enforced, how, splits_needed(reading.facts)
    )


def _agreed(facts: Iterable[Fact]) -> dict[str, Any]:
    first: dict[str, Fact] = {}
    for fact in facts:
        if _POSITIVE.match(fact.name) and fact.value <= 0:
            raise UsageError(f"goal.md:{fact.line}: {fact.name} must be more than 0.")
        most = MAX_MAGNITUDE if fact.name.startswith(_SCORES) else MAX_AMOUNT
        if not all(abs(it) <= most for it in _numbers_in(fact.value)):
            raise UsageError(
                f"goal.md:{fact.line}: {fact.name} must be a finite number, of at most {most:g}."
            )
        earlier = first.setdefault(fact.name, fact)
        if earlier.value != fact.value:
            raise UsageError(
                f"goal.md:{earlier.line} and goal.md:{fact.line} disagree: {_said(earlier)} on "
                f"line {earlier.line}, but {_said(fact)} on line {fact.line}. State it once"
                + (", as one composite." if fact.name in ("bar.metric", "bar.composite") else ".")
            )
    usual = {name[6:]: it.value for name, it in first.items() if name.startswith("usual.")}
    return usual | {name: fact.value for name, fact in first.items()}


def _numbers_in(value: object) -> list[float]:
    if isinstance(value, list | dict):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in _numbers_in(part)]
    return [value] if isinstance(value, int | float) else []


def _said(fact: Fact) -> str:
    if fact.name == "minimise":
        return f"{'lower' if fact.value else 'higher'} is better"
    return (
        f"the bar is on {fact.value}"
        if fact.name == "bar.metric"
        else f"{fact.name} is {fact.value}"
    )


def _wishes_for_less(facts: list[Fact], stated: list[Sentence]) -> Iterable[int]:
    """Their lines."""
    for fact in facts:
        if fact.name == "bar.metric" and re.fullmatch(LOSS_METRIC, fact.value):
            yield fact.line
    for it in stated:
        if it.section in ("target", "advice", "eval", "bar") and _WANTS_LESS.search(it.text):
            yield it.line
    opening = next((it for it in stated if it.section == "target" and not it.is_heading), None)
    if opening and _OPENS_WANTING_LESS.search(opening.text):
        yield opening.line


def _check_nothing_is_missing(
    values: dict[str, Any], facts: list[Fact], stated: list[Sentence]
) -> None:
    if not any(name.startswith("bar.") for name in values):
        expected = [fact.line for fact in facts if fact.name == "stop.bar"] + [
            it.line
            for it in stated
            if it.section == "bar" and not it.is_heading and not prose.says_nothing(it)
        ]
        if expected:
            raise UsageError(
                f"goal.md:{min(expected)}: this needs a bar, and none is stated. Write it like "
                f"{prose.WAYS_TO_WRITE['bar']}."
            )
    if "minimise" not in values and (line := min(_wishes_for_less(facts, stated), default=0)):
        raise UsageError(
            f"goal.md:{line}: this wants less of something, but does not say which "
            "way the composite runs. Add `Lower is better.` or `Higher is better.`"
        )
    if (metric := values.get("bar.metric")) and not re.fullmatch(USUAL_METRIC, metric):
        line = next(fact.line for fact in facts if fact.name == "bar.metric")
        named = re.compile(
            rf"(?<![\w-]){re.escape(metric).replace('_', '[_ ]')}(?![\w-])", re.IGNORECASE
        )
        if not any(
            it.section == "target" and it.line != line and named.search(it.text) for it in stated
        ):
            raise UsageError(
                f"goal.md:{line}: the bar is on “{metric}”, which the target does not name as the "
                f"score. Write it like {prose.WAYS_TO_WRITE['bar']}."
            )
    if unit := values.get("bar.unit"):
        line = next(fact.line for fact in facts if fact.name == "bar.unit")
        others = " ".join(
            normalise(it.text) for it in stated if it.section == "target" and it.line != line
        )
        if not re.search(rf"(?<![a-z]){re.escape(unit)}\b", f"{others} {metric}"):
            raise UsageError(
                f"goal.md:{line}: the bar is in {unit}, and the target does not say that the score "
                "is. Say so there, or write the bar as a bare number on the scorer's scale."
            )
    if values.get("stand_in") and (
        "serve" in values or re.search(r"\.py:\w+$", values.get("score", ""))
    ):
        line = next(fact.line for fact in facts if fact.name == "stand_in")
        raise UsageError(
            f"goal.md:{line}: `stand_in` is for a `score` that is a command, with no `serve`."
        )
    if "image" in values and "dockerfile" in values:
        line = next(fact.line for fact in facts if fact.name == "dockerfile")
        raise UsageError(f"goal.md:{line}: give `image` or `dockerfile`, not both.")


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in values.items():
        *groups, last = name.split(".")
        place = nested
        for group in groups:
            place = place.setdefault(group, {})
        place[last] = value
    if "bar" in nested:
        nested["bar"]["exclusive"] = list(nested["bar"].get("exclusive", ()))
    return nested
