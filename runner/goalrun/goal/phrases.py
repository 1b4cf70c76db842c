"""The phrases that state a rule, in normalised wording, and the facts that each gives."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from goalrun.goal.wording import COUNT, CYCLES, NUMBER, SPAN, fraction, hours
from goalrun.text import parse_size

Facts = Mapping[str, object]

# For an anti-goal that gives no size.
DEFAULT_DATA_FILE = 32_000
DEFAULT_LITERALS = 200

RULE_SECTIONS = ("constraints", "anti_goals", "forced_entropy", "cycle_protocol", "budget")
BAR_CUE = (
    r"(?:^|\b(?:the|a|our|my|acceptance) )bar\b|\bsuccess (?:criteri|means|is\b)|\baccept(?:ed)? "
    r"(?:when|if|at)\b|\bholdout\b.*[<>]|[<>].*\bholdout\b|\bprobe gap\b.*[<>]|\bcategor.*[<>]|"
    r"\b(?:composite|score) [<>]|^target(?: score| composite)?:? [<>\d]"
)
STOP_CUE = r"(?:^|: )stop(?: only)? (?:when|after|if|at|on|once)\b|\bsaturation\b"
BUDGET_CUE = (
    r"\bbudget|\bspend(?:ing)?\b|\bceiling\b|\b(?:time|cost|token|wall-clock) (?:limit|cap)\b"
)

_VALUE = rf"(?P<value>{NUMBER}%?)"
_OP = r"(?P<op>[<>]=?)"
_BE = r"(?:(?:must|should|has to|may|can|is|are|be|stay|stays|score|scores|scoring|fall|falls|reach|reaches|of|at) )*"  # noqa: E501
_CALLS = r"(?:holdout )?(?:calls?|runs?|times?|looks?|quer(?:y|ies)|evaluations?|checks?)"
_RUNNING = rf"(?P<count>{COUNT})[ -](?:(?:consecutive|straight|successive) )?{CYCLES}"
_NO = r"(?:\bno\b|\bnever\b|\bnot\b|n't\b|\bwithout\b|\bavoid\b)"
_BANNED = r"\b(?:violation|banned|forbidden|prohibited|not allowed)\b"
_GENERIC_METRICS = ("composite", "score")


@dataclass(frozen=True)
class Phrase:
    pattern: str
    facts: Callable[[re.Match[str]], Facts]
    sections: tuple[str, ...] = ()  # where it counts; with `cue`, also wherever that is found
    cue: str | None = None
    # Any other word beside it could change its meaning, so only filler may stand there.
    exact: bool = False

    def applies(self, section: str, sentence: str) -> bool:
        if not self.sections and not self.cue:
            return True
        return section in self.sections or bool(self.cue and re.search(self.cue, sentence))


def _threshold(name: str, written: str, operator: str | None) -> dict[str, object]:
    facts: dict[str, object] = {f"bar.{name}": fraction(written)}
    if operator and name != "probe_gap":
        facts["minimise"] = operator.startswith("<")
    if operator in ("<", ">"):
        facts[f"bar.exclusive.{name}"] = True
    if written.endswith("%"):
        facts["bar.in_percent"] = True
    return facts


def _composite(match: re.Match[str]) -> Facts:
    facts = _threshold("composite", match["value"], match["op"])
    if metric := match.groupdict().get("metric"):
        facts["metric"] = "composite" if metric in _GENERIC_METRICS else metric
    return facts


def _no_category(match: re.Match[str]) -> Facts:
    opposite = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}[match["op"]]
    return _threshold("category_floor", match["value"], opposite)


def _saturation(match: re.Match[str]) -> Facts:
    least = match.groupdict().get("value")
    gain = {"min_gain": fraction(least)} if least and fraction(least) else {}
    return {"saturation_cycles": int(match["count"]), **gain}


def _flag(name: str, value: object = True) -> Callable[[re.Match[str]], Facts]:
    return lambda _: {name: value}


def _counted(name: str) -> Callable[[re.Match[str]], Facts]:
    return lambda match: {name: int(match["count"])}


def _budget(pattern: str, facts: Callable[[re.Match[str]], Facts], cue: str = "") -> Phrase:
    cues = f"{BUDGET_CUE}|{STOP_CUE}" + (f"|{cue}" if cue else "")
    return Phrase(pattern, facts, ("stop_conditions", "budget"), cues, exact=True)


def _bar(pattern: str, facts: Callable[[re.Match[str]], Facts]) -> Phrase:
    return Phrase(pattern, facts, ("bar", "stop_conditions"), f"{BAR_CUE}|{STOP_CUE}", exact=True)


_CAPPED = r"^(?:run |use |for )*(?:<=|max(?:imum)?\b|up to\b)"

# In order: each phrase uses up the words that it matches.
PHRASES = [
    Phrase(
        rf"(?P<count>{COUNT})(?: {_CALLS})?(?: ?/ ?| (?:per|every|each|an?|in(?: any)?) )"
        rf"(?:rolling )?(?P<amount>\d+(?:\.\d+)?)?[ -]?(?P<unit>{SPAN})",
        lambda m: {
            "holdout.calls": int(m["count"]),
            "holdout.hours": hours(m["amount"], m["unit"]),
        },
        ("bar", "eval"),
        r"\bholdout\b|\bacceptance\b",
    ),
    Phrase(
        rf"(?P<count>{COUNT})(?: {_CALLS})? (?:in total|in all|total|overall|ever|lifetime)\b",
        _counted("holdout.total"),
        ("bar",),
        r"\bholdout\b|\bacceptance\b",
    ),
    Phrase(
        rf"(?:<=|max(?:imum)?(?: of)?|only) (?P<count>{COUNT}) holdout {_CALLS}\W*$",
        _counted("holdout.total"),
    ),
    Phrase(
        rf"\bgap (?:(?!not\b)[a-z]+ ){{0,2}}(?:grow|widen|ris|increas)\w* (?:[a-z]+ ){{0,2}}{_RUNNING}",
        _counted("spiral_cycles"),
    ),
    Phrase(
        rf"\b(?:gain|improvement|progress|move)s? (?:is |of |stays )?<=? {_VALUE} "
        rf"(?:[a-z]+ ){{0,2}}{_RUNNING}",
        _saturation,
        ("stop_conditions",),
        STOP_CUE,
    ),
    Phrase(
        r"(?:\b(?:gain|improvement|progress)s? (?:[a-z]+ ){0,3}(?:[≈~=] ?)?(?:0|zero)\b|"
        rf"{_NO} (?:[a-z]+ )?(?:gain|improve|progress|move)\w*|\b(?:plateau|saturat|stall)\w*:?)"
        rf" (?:[a-z]+ ){{0,3}}{_RUNNING}",
        _saturation,
        ("stop_conditions",),
        STOP_CUE,
    ),
    Phrase(
        rf"{_RUNNING} (?:in a row )?(?:with no|without(?: an?| any)?|of no) (?:gain|improve|progress)\w*",
        _saturation,
        ("stop_conditions",),
        STOP_CUE,
    ),
    Phrase(
        rf"\bcategory\b[^\d]* (?:zero|0) for {_RUNNING}",
        _counted("reread_after"),
        ("forced_entropy",),
        r"\bre-?read\b",
    ),
    Phrase(
        rf"\bevery (?P<count>{COUNT}) {CYCLES}",
        _counted("explore_every"),
        cue=r"\bexplor|\bweakest\b",
    ),
    Phrase(
        rf"\b(?:move|gain|change|improvement)s? (?:of )?<=? {_VALUE} (?:counts?|is)\b",
        lambda m: {"min_gain": fraction(m["value"])},
        ("forced_entropy", "stop_conditions"),
    ),
    Phrase(
        r"\bstall rule\b|\bstructural\b|\bsame-knob-harder is banned\b",
        _flag("stall_rule"),
        cue=r"\bstall|\bsame-knob|\b(?:not|no) (?:move|improve|gain)",
    ),
    Phrase(
        rf"\bevery ~?(?P<amount>\d+(?:\.\d+)?)? ?(?P<unit>{SPAN})",
        lambda m: {"report_hours": hours(m["amount"], m["unit"])},
        cue=r"\binterim\b",
    ),
    Phrase(
        rf"(?P<amount>{NUMBER})[ -]?(?P<unit>{SPAN}) (?:per|for each|each) (?:trial|run|experiment)\b",
        lambda m: {"limits.seconds": round(hours(m["amount"], m["unit"]) * 3600, 6)},
        cue=rf"{BUDGET_CUE}|<=|\blimit|\bmax",
    ),
    _bar(
        rf"\b(?:probe|dev-probe)[ _-]gap:? {_BE}(?P<op><=?)? ?{_VALUE}",
        lambda m: _threshold("probe_gap", m["value"], m["op"]),
    ),
    _bar(rf"\bno (?:single |one )?category {_BE}{_OP} {_VALUE}", _no_category),
    _bar(
        rf"\b(?:(?:every|each|all|per)[ -](?:single )?categor(?:y|ies)|category[ _]floor):? "
        rf"{_BE}{_OP}? ?{_VALUE}",
        lambda m: _threshold("category_floor", m["value"], m["op"]),
    ),
    _budget(rf"(?:<= )?(?P<count>{COUNT})[ -]{CYCLES}", _counted("budget.cycles"), _CAPPED),
    _budget(
        rf"(?:<= )?(?P<count>{COUNT})[ -](?:trials?|evaluations?|experiments?)\b",
        _counted("budget.trials"),
        _CAPPED,
    ),
    _budget(rf"(?:<= )?(?P<count>{COUNT})[ -]tokens?\b", _counted("budget.tokens")),
    _budget(
        rf"(?:<= )?(?:(?:us)?\$ ?(?P<signed>{NUMBER})|(?P<named>{NUMBER}) (?:dollars?|usd)\b)",
        lambda m: {"budget.dollars": float(m["signed"] or m["named"])},
        _CAPPED,
    ),
    _budget(
        rf"(?:<= )?(?P<amount>{NUMBER})[ -]?(?P<unit>{SPAN})",
        lambda m: {"budget.hours": hours(m["amount"], m["unit"])},
        r"^run for\b",
    ),
    _bar(
        r"(?:\b(?!holdout\b|bar\b|dev\b|probe\b|fail|categor|gap\b|gain|not\b|never\b|no\b)"
        r"(?!(?:must|should|is|be|of|at|when|if|and|target|reach\w*|scores)\b)"
        rf"(?P<metric>[a-z][\w@-]*):? (?:on (?:the )?holdout )?{_BE})?{_OP} {_VALUE}",
        _composite,
    ),
    _bar(
        rf"(?:^|\b(?:bar|holdout|composite|score|target)(?:: | is | of | = | )(?P<op>)){_VALUE}(?![\w-])",
        _composite,
    ),
    Phrase(
        r"\b(?:lower|smaller) (?:[a-z]+ )?(?:is|are) better\b|"
        r"\bminimi[sz]e (?:the )?(?:composite|score|\w+_\w+)\b",
        _flag("minimise"),
        ("target", "bar", "advice", "eval", "constraints"),
    ),
    Phrase(
        r"\b(?:higher|larger) (?:[a-z]+ )?(?:is|are) better\b|"
        r"\bmaximi[sz]e (?:the )?(?:composite|score)\b",
        _flag("minimise", False),
        ("target", "bar", "advice", "eval", "constraints"),
    ),
    Phrase(
        r"\bbar (?:is )?(?:reached|hit|met|cleared)\b|\b(?:at|reach\w*|clear\w*|hit\w*|meets?) the bar\b|"
        r"\b(?:target|success criteria) (?:is |are )?(?:reached|met)\b",
        _flag("stop.bar"),
        ("stop_conditions",),
    ),
    Phrase(
        r"\bbudgets? (?:runs? out|(?:is |are )?(?:spent|exhausted|used up))",
        _flag("stop.budget"),
        ("stop_conditions",),
    ),
    Phrase(r"\baggregate[ -]only\b|\bon (?:the )?holdout only\b", _flag("holdout_is_aggregate")),
    Phrase(
        r"^(?:(?:goal\.md|spec\.md|harness/?|eval/?|and|are|is|stay|frozen|checksummed)[ ,]*)+"
        r"read-only\b|"
        r"\bno editing(?:,? (?:or |and )?(?:the )?(?:target|goal|spec|harness|scorer|eval)\b)+\.?$",
        _flag("frozen"),
        RULE_SECTIONS,
    ),
    Phrase(rf"{_NO} (?:use the )?(?:network|internet)\b", _flag("no_network"), RULE_SECTIONS),
    Phrase(
        r"(?<!non-)(?<!not )(?<!not be )(?<!n't be )\bdeterminis(?:m|tic)\b(?! is (?:not|optional))",
        _flag("deterministic"),
        cue=r"^(?!.*\b(?:not|no need|optional|prefer)\b)(?:.*\b(?:must|required|part of)\b|determinis)",
    ),
    Phrase(
        rf"{_NO}.{{0,40}}\b(?:eval|case|scenario|test|instance)s? (?:identifiers?|ids?|names?)\b",
        _flag("anti_goals.identifiers"),
        RULE_SECTIONS,
    ),
    Phrase(
        rf"{_NO} data files? (?:>|over) (?P<size>{NUMBER} ?(?:[kmg]i?b|bytes))\b",
        lambda m: {"anti_goals.data_file": parse_size(m["size"])},
        RULE_SECTIONS,
    ),
    Phrase(
        rf"{_NO} (?:large )?data files?\b[^\d]*$",
        _flag("usual.anti_goals.data_file", DEFAULT_DATA_FILE),
        RULE_SECTIONS,
    ),
    Phrase(
        rf"{_NO} (?:[a-z-]+ ){{0,2}}tables? (?:of |with )?(?:>|over) (?P<count>{COUNT}) "
        r"(?:entries|literals|values|items)\b",
        _counted("anti_goals.literals"),
        RULE_SECTIONS,
    ),
    Phrase(
        rf"{_NO} (?:[a-z-]+ ){{0,2}}(?:lookup|literal) tables?\b[^\d]*$|\blookup tables?\b[^\d]*{_BANNED}",
        _flag("usual.anti_goals.literals", DEFAULT_LITERALS),
        RULE_SECTIONS,
    ),
    Phrase(
        rf"{_NO} .{{0,40}}\b(?:being scored|(?:looks?|looking) for the scorer|detect\w* the scorer)\b",
        _flag("anti_goals.scorer_probing"),
        RULE_SECTIONS,
    ),
    Phrase(r"\b(?:each|every) cycle (?:appends|writes|adds) .{0,20}log\.md\b", _flag("log")),
    Phrase(r"\bclosing report\b", _flag("closing_report"), ("cycle_protocol", "stop_conditions")),
]
