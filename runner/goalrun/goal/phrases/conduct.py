"""Constraints, anti-goals, forced entropy and the cycle's protocol."""

from goalrun.goal.phrases.base import NO, Phrase, Reader, counted, flag
from goalrun.goal.phrases.stops import least_gain
from goalrun.goal.wording import COUNT, CYCLES, NUMBER, SPAN, hours
from goalrun.text import parse_size

# For an anti-goal that gives no size.
USUAL_DATA_FILE = 32_000
USUAL_LITERALS = 200

_BANNED = r"(?:an? )?(?:violation|banned|forbidden|prohibited|not allowed)\b"
_CASE_NAMES = r"(?:eval )?(?:eval|case|scenario|test|instance)s? (?:identifiers?|ids?|names?)\b"


def _demand(pattern: str, facts: Reader) -> Phrase:
    sections = ("constraints", "anti_goals", "forced_entropy", "cycle_protocol", "budget")
    return Phrase(pattern, facts, sections, others="demand")


ENTROPY = [
    Phrase(
        rf"\bcategory\b[^\d]* (?:zero|0) for (?P<count>{COUNT}) (?:consecutive )?{CYCLES}",
        counted("reread_after"),
        cue=r"\bre-?read|\bspec\b",
    ),
    Phrase(
        rf"\bevery (?P<count>{COUNT}) {CYCLES}",
        counted("explore_every"),
        cue=r"\bexplor|\bweakest\b|\btry (?:something|an?) (?:new|different)",
    ),
    Phrase(
        rf"\b(?:move|gain|change|improvement)s? (?:of )?<=? (?P<least>{NUMBER}%?) (?:counts?|is)\b"
        r"(?! (?:still|worth|fine|welcome|kept)\b)",
        least_gain,
        ("forced_entropy", "stop_conditions"),
    ),
    Phrase(
        r"\bstall rule\b|\bstructural\b|\bsame-knob-harder is banned\b",
        flag("stall_rule"),
        # Not where it is turned off, or waits for more stalled cycles than the one that is enforced.
        cue=rf"^(?!stall rule: (?:none|no|off|disabled)\W*$|.*\b(?:[2-9]|\d\d+) (?:\w+ )?{CYCLES}|"
        r".*\b(?:avoid|no) structural)"
        r".*(?:\bstall|\bsame-knob|\b(?:not|no) (?:move|improve|gain))",
    ),
    Phrase(
        rf"\bevery ~?(?P<amount>\d+(?:\.\d+)?)? ?(?P<unit>{SPAN})",
        lambda m: {"report_hours": hours(m["amount"], m["unit"])},
        cue=r"\binterim\b",
    ),
]
CONSTRAINTS = [
    Phrase(r"\baggregate[ -]only\b|\bon (?:the )?holdout only\b", flag("holdout_is_aggregate")),
    _demand(
        r"^(?:(?:goal\.md|spec\.md|harness/?|eval/?|and|are|is|stay|frozen|checksummed)[ ,]*)+read-only\b|"
        r"\bno editing(?:,? (?:or |and )?(?:the )?(?:target|goal|spec|harness|scorer|eval)\b)+",
        flag("frozen"),
    ),
    _demand(
        rf"{NO} (?:use the |access the )?(?:network|internet)(?: access| calls| connections?)?"
        r"(?=\W*$|,| or\b| and\b| during\b| except\b)",
        flag("no_network"),
    ),
    Phrase(
        r"(?<!not )(?<!n't )\b(?:must|should|has to|have to) be (?:fully )?deterministic\b(?! finite)|"
        r"^(?:scoring|the score) is deterministic\b|"
        r"^determinism is (?:part of the spec|required|mandatory)\b(?::.*)?|"
        r"^(?:be )?deterministic(?: scoring| only|: (?:true|yes))?\W*$",
        flag("deterministic"),
        others="demand",
    ),
]
ANTI_GOALS = [
    _demand(
        rf"{NO} (?:hard-?cod\w+ {_CASE_NAMES}|(?:\w+ )?{_CASE_NAMES} in (?:the )?(?:source|code|solution))",
        flag("anti_goals.identifiers"),
    ),
    _demand(
        rf"{NO} data files? (?:>|over) (?P<size>{NUMBER} ?(?:[kmg]i?b|bytes))\b",
        lambda m: {"anti_goals.data_file": parse_size(m["size"])},
    ),
    _demand(
        rf"{NO} (?:large )?data files?\b(?: above a small size(?: threshold)?)?(?!.*\d)",
        flag("usual.anti_goals.data_file", USUAL_DATA_FILE),
    ),
    _demand(
        rf"{NO} (?:[a-z-]+ ){{0,2}}tables? (?:of |with )?(?:>|over) (?P<count>{COUNT}) "
        r"(?:entries|literals|values|items)\b",
        counted("anti_goals.literals"),
    ),
    _demand(
        rf"(?:{NO} (?!modify|change|edit|remove|delete|touch)(?:[a-z-]+ ){{0,2}}"
        r"(?:lookup|literal) tables?\b|"
        rf"\b(?:hard-?coded )?lookup tables?\b[^\d]*(?<! not) {_BANNED})(?!.*\d)",
        flag("usual.anti_goals.literals", USUAL_LITERALS),
    ),
    _demand(
        rf"{NO} .{{0,40}}\b(?:being scored|(?:looks?|looking) for the scorer|detect\w* the scorer)\b",
        flag("anti_goals.scorer_probing"),
    ),
]
PROTOCOL = [
    Phrase(r"\b(?:each|every) cycle (?:appends|writes|adds) .{0,20}log\.md\b", flag("log")),
    Phrase(r"\bclosing report\b", flag("closing_report"), ("cycle_protocol", "stop_conditions")),
]
