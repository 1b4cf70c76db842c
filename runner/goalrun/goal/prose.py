"""Reads one sentence of goal.md. A bar, budget or stop rule that is not certain is refused."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from goalrun.errors import UsageError
from goalrun.goal.document import Sentence
from goalrun.goal.model import Fact
from goalrun.goal.phrases import bar, conduct, stops
from goalrun.goal.phrases.base import BAR_CUE, BUDGET_CUE, HOLDOUT_CUE, NO, STOP_CUE, USED, Phrase
from goalrun.goal.wording import NUMBER, OF_A_HUNDRED, normalise
from goalrun.text import one_line

WAYS_TO_WRITE = {
    "bar": "`Holdout composite >= 0.95`, `No category < 0.90`, `Probe gap <= 0.02`",
    "holdout budget": "`Holdout: 6 calls per 48 hours, 20 in total`",
    "budget": "`Budget: 50 cycles, 8 hours in total, 2M tokens, $20`, or `Time limit: 5 minutes per trial`",
    "stop rule": "`Bar reached`, `No improvement in 5 cycles`, `The probe gap grows across 3 "
    "cycles`, `Budget: 50 cycles`",
    "exploration quota": "`Every 5th cycle goes to the weakest category`",
}

# In order: each phrase uses up the words that it matches.
_PHRASES = [
    *bar.HOLDOUT,
    *stops.TRENDS,
    *conduct.ENTROPY,
    *stops.TIME_LIMITS,
    *bar.CATEGORIES_AND_GAP,
    *stops.BUDGETS,
    *bar.COMPOSITE,
    *bar.DIRECTION,
    *stops.REFERENCES,
    *conduct.CONSTRAINTS,
    *conduct.ANTI_GOALS,
    *conduct.PROTOCOL,
]

_FILLER = set(
    """
    a accept acceptance accepted achieve active after aggregate all an and any api are at average
    bar be budget budgets campaign cap capped ceiling clock composite compute cost criteria
    criterion do done elapsed exact for get give goal has have hit holdout if in is it limit limited
    macro max maximum mean means measured met micro model money must my need needs objective of on
    once only our overall reach reached reaches runtime score scores set should spend spending spent
    split stop success target terminate test the time timeout to token total up use used val
    validation wall we weighted when whole with
    """.split()
)
# Words that may stand beside a prohibition without demanding anything more.
_SETTING = _FILLER | set("checksummed code during results scoring solution source tree".split())
_HEDGES = {"not", "never", "dev", "bound", "interval", "around", "about", "unless"}
_NOT_A_STOP = re.compile(
    r"\b(?:do not|don't|never|try|switch|change|instead|continue|keep going|restart|relative(?! to)|"
    r"normal|not a reason)\b|^(?!.*\bstop).*\b(?:warn|ask|revert|rethink)\b"
)
# What stands under these tells how things are, and not how they must be.
_RECORD = (
    r"^(?!.*Target).*\b(?:Baseline|Background|(?:Previous|Earlier|Past) \w+|Examples?|For example|"
    r"Current (?i:baseline|state|status|results?|scores?)|Results so far)\W*$"
)
# In the line or heading that introduces a list, these change what its numbers mean.
_QUALIFYING_LEAD = {
    "bar": r"\b(?:either|(?:any|one) of|dev|fail\w*|reject\w*|stretch|nice|optional|bonus|ideal\w*|max\w*)\b",
    "budget": r"\b(?:per|each|plateau\w*|improv\w*|gain|stall\w*|min(?:imum)?|all of)\b",
}
_PARTS = re.compile(r";|,? or (?=[a-z\d$])")
_ASIDES = re.compile(
    r"\b(?:stopping on|conditions?|rules?|stages?|steps?|clauses?) \d\b(?!\.\d)(?: (?:or|and) \d\b)*|"
    r"^\[[ x]\] | ?\((?:currently|now|baseline|was)\b[^()<>]*\)|,? whichever comes first| or better\b"
)
_CONDITION = re.compile(r"\b(?:when|if|after|until|once|plateau\w*|saturat\w*|spiral)\b")
_NOTHING = re.compile(
    r"(?:there is )?(?:none|no (?:bar|time limit|budget)|never(?: stop)?|run until interrupted)(?: yet)?\W*"
)


@dataclass
class Reading:
    facts: list[Fact] = field(default_factory=list)
    whole: bool = True  # False if the sentence also demands something that was not read


@dataclass
class _Part:
    """A sentence, or one of its alternatives, with the phrases taken out."""

    rest: str
    facts: list[Fact] = field(default_factory=list)
    others: set[str] = field(default_factory=set)

    @property
    def words(self) -> set[str]:
        return set(re.findall(r"[^\W\d]+|[<>]", self.rest))

    def states(self, group: str) -> bool:
        return any(fact.name.startswith(group) for fact in self.facts)


def read(sentence: Sentence) -> Reading:
    reading = Reading()
    if says_nothing(sentence):
        return reading
    text = _ASIDES.sub("", normalise(sentence.text))
    if sentence.section == "anti_goals" and sentence.listed and not re.search(NO, text):
        text = re.sub(
            r"^(?=hard-?cod|lookup|literal|data file|eval )(?!.*\b(?:is|are)\b)", "no ", text
        )
    if _is_only_a_budget(sentence, text):
        sentence = replace(sentence, section="budget")
    topic = _topic(sentence.section, text)
    phrases = [it for it in _PHRASES if it.applies(sentence.section, text)]
    if not topic and (sentence.section == "anti_goals" or _is_a_record(sentence.lead)):
        phrases = [it for it in phrases if it not in bar.COMPOSITE]
    for number, words in enumerate(_PARTS.split(text) if topic else [text]):
        part = _use_phrases(words.strip(), phrases, sentence.line)
        # Acceptance needs every clause of the bar, never one of them.
        is_alternative = number and topic == "bar" and " or " in text and part.states("bar.")
        if (
            is_alternative
            or _may_be_a_fraction(part, sentence)
            or _is_in_doubt(part, text, sentence, topic)
        ):
            raise _unreadable(sentence, topic or ("bar" if part.states("bar.") else "budget"))
        reading.facts += part.facts
        if "demand" in part.others and (part.words - _SETTING or re.search(NUMBER, part.rest)):
            reading.whole = False
    if "holdout" in text and any(fact.name.startswith("bar.") for fact in reading.facts):
        reading.facts.append(Fact("bar.on_holdout", True, sentence.line))
    return reading


def says_nothing(sentence: Sentence) -> bool:
    return bool(_NOTHING.fullmatch(sentence.text.lower()))


def _is_only_a_budget(sentence: Sentence, text: str) -> bool:
    if sentence.section in ("eval", "anti_goals", "bar", "stop_conditions"):
        return False
    if re.fullmatch(stops.BARE_AMOUNT, text):
        return not _is_a_record(sentence.lead)
    return bool(re.fullmatch(stops.LABELLED_AMOUNT, text)) and (
        sentence.section == "constraints"
        or bool(re.search(r"(?i)\b(?:budgets?|resources?|(?<!rate )limits?)\b", sentence.lead))
    )


def _use_phrases(words: str, phrases: list[Phrase], line: int) -> _Part:
    part = _Part(words)
    for phrase in phrases:
        matches = list(re.finditer(phrase.pattern, part.rest))
        for match in matches:
            part.facts += [Fact(*fact, line) for fact in phrase.facts(match).items()]
        if matches:
            part.others.add(phrase.others)
            part.rest = re.sub(phrase.pattern, USED, part.rest)
    return part


def _topic(section: str, text: str) -> str | None:
    """Which kind of rule the sentence is bound to state if it holds a number."""
    if re.search(HOLDOUT_CUE, text):
        return "holdout budget"
    if section == "stop_conditions" or re.search(STOP_CUE, text):
        return "stop rule"
    if section == "budget" or re.search(BUDGET_CUE, text):
        return "holdout budget" if section == "bar" else "budget"
    if section == "bar" or re.search(BAR_CUE, text):
        return "bar"
    return "exploration quota" if "exploration quota" in text else None


def _may_be_a_fraction(part: _Part, sentence: Sentence) -> bool:
    """Taking 1/100 for one point of a hundred would loosen a ceiling a hundredfold."""
    is_ceiling = part.states("bar.probe_gap") or (
        part.states("bar.") and any(it.name == "minimise" and it.value for it in part.facts)
    )
    return is_ceiling and bool(re.search(OF_A_HUNDRED, sentence.text))


def _is_in_doubt(part: _Part, text: str, sentence: Sentence, topic: str | None) -> bool:
    if "refuse" in part.others:
        # A holdout budget comes with words of its own.
        strange = part.words & _HEDGES if part.states("holdout.") else part.words - _FILLER
        if strange or any(map(part.states, _qualified_by(sentence.lead))):
            return True
        if text.startswith(("spent", "used")) or (sentence.listed and _is_a_record(sentence.lead)):
            return True
    if topic == "stop rule" and part.facts and _is_no_stop(part, text, sentence.lead):
        return True
    if topic != "stop rule" and _could_be_a_trials_time(part, text):
        return True
    return bool(topic) and _rule_is_left(part, sentence, topic)


@lru_cache(maxsize=8)
def _qualified_by(lead: str) -> list[str]:
    words = normalise(lead)
    return [group for group, cue in _QUALIFYING_LEAD.items() if re.search(cue, words)]


@lru_cache(maxsize=8)
def _is_a_record(lead: str) -> bool:
    return bool(re.search(_RECORD, lead))


def _is_no_stop(part: _Part, text: str, lead: str) -> bool:
    """It orders something else, or gives a level at which to abort rather than to succeed."""
    ways = {fact.value for fact in part.facts if fact.name == "minimise"}
    is_loss = re.search(rf"\b{bar.LOSS_METRIC}\b", text)
    succeeds = re.search(r"\b(?:bar|target|reach\w*)\b|^(?!.*\bif\b).*\bholdout\b", text)
    aborts = False in ways if is_loss else True in ways and not succeeds
    is_denied = re.search(
        r"(?:\bnot|n't|\bnever) stop\b(?!.*\b(?:until|unless|before)\b)", lead.lower()
    )
    return bool(aborts or is_denied or _NOT_A_STOP.search(part.rest))


def _could_be_a_trials_time(part: _Part, text: str) -> bool:
    is_short = any(fact.name == "budget.hours" and fact.value < 1 for fact in part.facts)
    return is_short and not re.search(r"\b(?:total|overall|campaign|wall-clock|run for)\b", text)


def _rule_is_left(part: _Part, sentence: Sentence, topic: str | None) -> bool:
    if re.search(rf"{NUMBER}|\d,\d|{USED} ?(?:/ ?\.?\d|[‰‱])|\band a half\b", part.rest):
        return True
    if part.facts or sentence.text.endswith(":") or sentence.is_heading:
        return False
    if sentence.listed and sentence.section in ("bar", "stop_conditions", "budget"):
        return True
    if sentence.section == "bar" and re.search(r"\b(?:probe gap|category) [<>]", part.rest):
        return True
    return topic == "stop rule" and bool(_CONDITION.search(part.rest))


def _unreadable(sentence: Sentence, topic: str) -> UsageError:
    under = f" (under “{one_line(sentence.lead, 60)}”)" if sentence.lead else ""
    return UsageError(
        f"goal.md:{sentence.line}: cannot read this {topic}: “{one_line(sentence.text)}”{under} "
        f"Write it like {WAYS_TO_WRITE[topic]}. If it is only a remark, quote it with `>`."
    )
