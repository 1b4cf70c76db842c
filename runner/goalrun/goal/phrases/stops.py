"""Budgets and stop conditions."""

import re

from goalrun.goal.phrases.base import BUDGET_CUE, NO, STOP_CUE, Facts, Phrase, Reader, counted, flag
from goalrun.goal.wording import COUNT, CYCLES, NUMBER, SPAN, fraction, hours

_TRIALS = r"(?:trials?|evaluations?|experiments?)\b"
_JOB = r"(?:trial|run|experiment|job)"
_DURATION = rf"(?P<amount>{NUMBER})[ -]?(?P<unit>{SPAN})"
_IN_A_ROW = (
    rf"(?P<count>{COUNT})[ -](?:(?:consecutive|straight|successive) )?(?:{CYCLES}|experiments?\b)"
)
_GAIN = r"(?:gain|improvement|progress|move)s?"
_LEAST = rf"(?P<least>{NUMBER}%?)"
_CAPPED = r"^(?:run |use |for )*(?:<=|max(?:imum)?\b|up to\b)"
_NOT_A_LIMIT = r"(?:about|around|roughly|usually|typically|currently)\b|takes \d"
# Sentences that are a budget in some places, and the size of something else in others.
BARE_AMOUNT = rf"\$ ?{NUMBER}\W*|{NUMBER} (?:{SPAN}|{CYCLES}|{_TRIALS}|dollars|usd)\W*"
LABELLED_AMOUNT = (
    r"(?:(?:total(?: runtime)?|api|max(?:imum)?|wall-clock|time|cost|up to|<=?):? )*"
    rf"(?:\$ ?(?!0){NUMBER}|{NUMBER} (?:hours?|days?|{CYCLES}|{_TRIALS}|dollars|usd)|\d{{6,}} tokens)"
    r"(?: (?:in )?total| overall| max(?:imum)?)?\W*"
)


def least_gain(match: re.Match[str]) -> Facts:
    least = match.groupdict().get("least")
    if not least or not fraction(least):
        return {}
    return {"min_gain": fraction(least)} | ({"in_percent": True} if least.endswith("%") else {})


def _saturation(pattern: str) -> Phrase:
    def facts(match: re.Match[str]) -> Facts:
        return {"saturation_cycles": int(match["count"]), **least_gain(match)}

    return Phrase(pattern, facts, ("stop_conditions",), STOP_CUE)


def _budget(pattern: str, facts: Reader, cue: str = _CAPPED) -> Phrase:
    cues = f"{BUDGET_CUE}|{STOP_CUE}|{cue}"
    return Phrase(
        rf"(?:^run (?:for )?)?(?:<=? )?(?:{pattern})",
        facts,
        ("stop_conditions", "budget"),
        cues,
        "refuse",
    )


def _time_limit(pattern: str) -> Phrase:
    def facts(match: re.Match[str]) -> Facts:
        return {"limits.seconds": round(hours(match["amount"], match["unit"]) * 3600, 6)}

    cue = rf"{BUDGET_CUE}|<=|\blimit|\bmax|\bmust\b"
    return Phrase(pattern, facts, ("budget", "constraints"), cue, "demand")


TRENDS = [
    Phrase(
        rf"\bgap (?:(?!not\b)[a-z]+ ){{0,2}}(?:grow|widen|ris|increas)\w* (?:[a-z]+ ){{0,2}}{_IN_A_ROW}",
        counted("spiral_cycles"),
    ),
    _saturation(rf"\b{_GAIN} (?:is |of |stays )?<=? {_LEAST} (?:[a-z]+ ){{0,2}}{_IN_A_ROW}"),
    _saturation(rf"<=? {_LEAST} {_GAIN} (?:[a-z]+ ){{0,2}}{_IN_A_ROW}"),
    _saturation(
        rf"(?:\b{_GAIN} (?:[a-z]+ ){{0,3}}(?:[≈~=] ?)?(?:0|zero)\b|"
        rf"{NO} (?:[a-z]+ )?(?:gain|improve|progress|move)\w*|\b(?:plateau|saturat|stall|patience)\w*:?)"
        rf" \(?(?:[a-z]+ ){{0,3}}{_IN_A_ROW}"
    ),
    _saturation(
        rf"{_IN_A_ROW} (?:in a row )?"
        r"(?:(?:with|of|brings?|shows?|gives?) no|without(?: an?| any)?) (?:gain|improve|progress)\w*"
    ),
]
TIME_LIMITS = [
    _time_limit(
        rf"(?:<= )?(?<!about )(?<!around )(?<!takes ){_DURATION}"
        rf"(?: ?/ ?| (?:per|for each|each|a|for a) ){_JOB}\b"
    ),
    _time_limit(
        rf"(?:\b(?:each|every|a|per)[ -]{_JOB}:? (?:(?!{_NOT_A_LIMIT})[a-z]+ ){{0,6}}|"
        rf"^(?:trial|experiment) (?:time )?(?:limit|timeout|budget): |"
        rf"^timeout: (?!.*\b(?:total|overall)))(?:<=? )?{_DURATION}"
    ),
]
BUDGETS = [
    _budget(rf"(?P<count>{COUNT})[ -]{CYCLES}", counted("budget.cycles")),
    _budget(rf"\bmax(?:imum)?[ _]{CYCLES}:? (?P<count>{COUNT})", counted("budget.cycles"), "^max"),
    _budget(rf"(?P<count>{COUNT})[ -]{_TRIALS}", counted("budget.trials")),
    _budget(rf"\bmax(?:imum)?[ _]{_TRIALS}:? (?P<count>{COUNT})", counted("budget.trials"), "^max"),
    _budget(
        rf"(?P<count>{COUNT})[ -]tokens?\b",
        counted("budget.tokens"),
        r"\btokens in total\b|^<= \d{6}",
    ),
    _budget(
        rf"(?:\b(?:do not|don't|never) spend > )?(?:(?:us)?\$ ?(?P<signed>{NUMBER})|"
        rf"(?P<named>{NUMBER}) (?:dollars?|usd)\b)"
        r"(?: (?:on|of|in) (?:api|llm|model) (?:calls|spend|costs?))?",
        lambda m: {"budget.dollars": float(m["signed"] or m["named"])},
    ),
    _budget(
        _DURATION,
        lambda m: {"budget.hours": hours(m["amount"], m["unit"])},
        r"^run for\b",
    ),
]
REFERENCES = [
    Phrase(
        r"\bbar (?:is )?(?:reached|hit|met|cleared)\b|\b(?:at|reach\w*|clear\w*|hit\w*|meets?) the bar\b|"
        r"\b(?:target|success criteria) (?:is |are )?(?:reached|met)\b",
        flag("stop.bar"),
        ("stop_conditions",),
    ),
    Phrase(
        r"\bbudgets? (?:runs? out|(?:is |are )?(?:spent|exhausted|used up))",
        flag("stop.budget"),
        ("stop_conditions",),
    ),
]
