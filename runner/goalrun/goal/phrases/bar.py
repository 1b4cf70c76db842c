"""The bar, the direction of the score and the holdout's budget."""

import re

from goalrun.goal.phrases.base import (
    BAR_CUE,
    CALLS,
    HOLDOUT_CUE,
    STOP_CUE,
    USED,
    Facts,
    Phrase,
    Reader,
    counted,
)
from goalrun.goal.wording import COUNT, NUMBER, SPAN, fraction, hours

# A bar may name one of these without saying that it is the composite.
USUAL_METRIC = (
    r"(?:[\w@-]*[_-])?(?:composite|score|accuracy|acc|f1|auc|precision|recall|loss|error|rmse|mse|mae|"
    r"bpb|perplexity|bleu|reward|pass@\d+|top-\d+|match|rate)"
)
LOSS_METRIC = r"(?:[\w@-]*[_-])?(?:loss|error|rmse|mse|mae|bpb|perplexity)"

_VALUE = rf"(?P<value>{NUMBER}%?)"
_UNIT = r"(?:[x×](?!\w)| (?:points|pts)\b| ?(?P<unit>ms|ns|μs|[kmg]i?b|bytes|[a-z]+/s)\b)?"
_OP = r"(?P<op>[<>]=?)"
_BE = r"(?:(?:must|should|has to|may|can|is|are|be|stays?|scores?|scoring|reach(?:es)?|of|at|to) )*"
_NOT_A_METRIC = (
    r"holdout|bar|dev|probe|fail\w*|categor\w*|gap|gain|not|never|no|must|should|is|be|of|at|to|when|"
    r"if|and|target|goal|reach\w*|scores|falls?|drops?"
)
_METRIC = rf"\b(?!(?:{_NOT_A_METRIC})\b)(?P<metric>[a-z][\w@-]*)(?: rate)?"
_IN_ALL = r"(?:in total|in all|total|overall|ever)\b"
# Not the runs of an average, the size of the split, or a rate that the solution must reach.
_ALLOWED = (
    r"(?<!mean of )(?<!average of )(?<!median of )(?<!best of )(?<!over )(?<!across )(?<!>= )"
    rf"(?<!contains )(?!(?<=has )\d+ quer\w+\W*$)(?P<count>{COUNT})"
)
_THE_SCORE = r"(?:(?:the )?(?:composite|score|value|number|loss|error|metric)s? )?"


def _threshold(name: str, written: str, operator: str | None) -> dict[str, object]:
    facts: dict[str, object] = {f"bar.{name}": fraction(written)}
    if operator and name != "probe_gap":
        facts["minimise"] = operator.startswith("<")
    if operator in ("<", ">"):
        facts[f"bar.exclusive.{name}"] = True
    if written.endswith("%"):
        facts["in_percent"] = True
    return facts


def _composite(match: re.Match[str]) -> Facts:
    groups = match.groupdict()
    facts = _threshold("composite", match["value"], groups.get("op"))
    if metric := groups.get("metric"):
        facts["bar.metric"] = "composite" if metric == "score" else metric
    return facts | ({"bar.unit": unit} if (unit := groups.get("unit")) else {})


def _no_category(match: re.Match[str]) -> Facts:
    opposite = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}[match["op"]]
    return _threshold("category_floor", match["value"], opposite)


def _window(match: re.Match[str]) -> Facts:
    return {
        "holdout.calls": int(match["count"]),
        "holdout.hours": hours(match["amount"], match["unit"]),
    }


def _bar(pattern: str, facts: Reader) -> Phrase:
    return Phrase(pattern, facts, ("bar", "stop_conditions"), f"{BAR_CUE}|{STOP_CUE}", "refuse")


def _direction(comparatives: str, superlative: str, verb: str, minimise: bool) -> Phrase:
    """Only where it is plainly said of the score: "smaller diffs are better" is not."""

    def facts(match: re.Match[str]) -> Facts:
        is_named = match["metric"] not in (None, "composite", "score")
        return {"minimise": minimise} | ({"usual.metric": match["metric"]} if is_named else {})

    return Phrase(
        rf"(?:^|[(;:,.] ?|\b(?:so|and|where) )(?:the )?(?:{comparatives}) {_THE_SCORE}"
        rf"(?:is |are |= |the )?better\b|^(?:direction|mode): {verb[:3]}\w*\W*$|"
        rf"(?:^|: |\bis to )(?:{verb}i[sz]e (?:the )?|(?:get|reach|achieve) the {superlative} )"
        rf"(?:(?:mean|validation|test|possible) )?(?P<metric>{USUAL_METRIC})"
        r"(?=[.)]?$|, which\b| on\b)",
        facts,
        cue=r"^(?!for \w+,)",
    )


HOLDOUT = [
    Phrase(
        rf"{_ALLOWED}(?: (?:holdout )?{CALLS})?(?: ?/ ?| (?:per|every|each|an?|in(?: any)?) )"
        rf"(?:rolling )?(?P<amount>\d+(?:\.\d+)?)?[ -]?(?!s)(?P<unit>{SPAN})",
        _window,
        ("bar",),
        rf"{HOLDOUT_CUE}|\bacceptance\b|^holdout: (?:<= |max )?\d",
    ),
    Phrase(
        rf"(?<={USED})[ ,(]+(?:and |<= )*(?P<count>{COUNT})(?: {CALLS})? {_IN_ALL}",
        counted("holdout.total"),
        ("bar",),
        HOLDOUT_CUE,
    ),
    Phrase(
        rf"{_ALLOWED} (?:holdout )?{CALLS}(?: {_IN_ALL}|"
        r"(?: is| are)?(?: allowed| only)?\W*$)",
        counted("holdout.total"),
        cue=HOLDOUT_CUE,
    ),
]
CATEGORIES_AND_GAP = [
    _bar(
        rf"\b(?:probe|dev-probe)[ _-]gap:? {_BE}(?P<op><=?)? ?{_VALUE}",
        lambda m: _threshold("probe_gap", m["value"], m["op"]),
    ),
    _bar(rf"\bno (?:single |one )?category {_BE}(?:falls? |drops? )?{_OP} {_VALUE}", _no_category),
    _bar(
        r"\b(?:(?:every|each|all|per|worst|weakest)[ -](?:single )?categor(?:y|ies)|category[ _]floor):? "
        rf"{_BE}{_OP}? ?{_VALUE}",
        lambda m: _threshold("category_floor", m["value"], m["op"]),
    ),
]
COMPOSITE = [
    Phrase(rf"^(?P<metric>{USUAL_METRIC}) {_OP} {_VALUE}\W*$", _composite, others="refuse"),
    _bar(rf"(?:{_METRIC}:? (?:on (?:the )?holdout )?{_BE})?{_OP} {_VALUE}{_UNIT}", _composite),
    _bar(
        rf"\b(?P<metric>{USUAL_METRIC})(?:: | is | of | = | reaches | ){_VALUE}(?![\w-])",
        _composite,
    ),
    _bar(rf"{_VALUE} (?P<metric>{USUAL_METRIC})\b", _composite),
    _bar(
        rf"(?:^|\b(?:bar|holdout|target|threshold|pass mark)(?:: | is | of | = | )){_VALUE}(?![\w-])",
        _composite,
    ),
]
DIRECTION = [
    _direction("lower|smaller|less|fewer", "lowest", "minim", True),
    _direction("higher|larger|bigger", "highest", "maxim", False),
]
