"""Reads one sentence of goal.md, and refuses a bar, budget or stop rule that it cannot be sure of."""

import re
from dataclasses import dataclass, field

from goalrun.errors import UsageError
from goalrun.goal.document import Sentence
from goalrun.goal.model import Fact
from goalrun.goal.phrases import BAR_CUE, BUDGET_CUE, PHRASES, STOP_CUE
from goalrun.goal.wording import NUMBER, normalise
from goalrun.text import one_line

MAX_SENTENCE = 2000

WAYS_TO_WRITE = {
    "bar": "`Holdout composite >= 0.95`, `No category < 0.90`, `Probe gap <= 0.02`",
    "holdout budget": "`Holdout: 6 calls per 48 hours, 20 in total`",
    "budget": "`Budget: 50 cycles, 8 hours, 2M tokens, $20`, or `Time limit: 5 minutes per trial`",
    "stop rule": "`Bar reached`, `No improvement in 5 cycles`, `The probe gap grows across 3 "
    "cycles`, `Budget: 50 cycles`",
    "exploration quota": "`Every 5th cycle goes to the weakest category`",
}

_USED = "\ue000"  # stands where a phrase has been read
_FILLER_WORDS = """
    a accept acceptance accepted active after aggregate all an and any are at average bar be budget
    budgets campaign cap capped ceiling clock composite compute cost criteria criterion elapsed exact
    for has have hit holdout if in is it limit limited macro max maximum mean means measured met micro
    model money must need needs of on once only our overall reach reached reaches run runtime score
    scores set should spend spending spent split stop success target test the time to token total
    trial cycle up use used val validation wall weighted when whole with
"""
_FILLER = set(_FILLER_WORDS.split())
_HEDGES = {"not", "never", "dev", "bound", "interval", "around", "about", "unless"}
_HOLDOUT_CUE = re.compile(
    r"\bholdout\b.*\b(?:calls?|budget|times?|limit\w*)\b|\bcalls?\b.*\bholdout\b"
)
_PARTS = re.compile(r";|,? or (?=[a-z])")
_CROSS_REFERENCE = re.compile(
    r"\b(?:stopping on|conditions?|rules?|stages?|steps?|clauses?) \d\b(?!\.\d)(?: (?:or|and) \d\b)*"
)
_CONDITION = re.compile(r"\b(?:when|if|after|until|once|plateau\w*|saturat\w*|spiral)\b")
_DEMAND = re.compile(r"\b(?:no|not|never|must|only|avoid)\b|n't\b")
_NOTHING = re.compile(r"(?:there is )?(?:none|no (?:bar|time limit|budget))(?: yet)?\W*")


@dataclass
class Reading:
    facts: list[Fact] = field(default_factory=list)
    whole: bool = True  # False if the sentence also demands something that was not read


def read(sentence: Sentence) -> Reading:
    if len(sentence.text) > MAX_SENTENCE:
        raise UsageError(
            f"goal.md:{sentence.line}: a sentence is over {MAX_SENTENCE} characters. Split it, or "
            "put it in a code block."
        )
    text = _CROSS_REFERENCE.sub("", normalise(sentence.text))
    reading = Reading()
    if says_nothing(sentence):
        return reading
    topic = _topic(sentence.section, text)
    parts = _PARTS.split(text) if topic else [text]
    for number, part in enumerate(parts):
        rest, facts, exact = _use_phrases(part.strip(), text, sentence)
        reading.facts += facts
        if exact and _has_qualifiers(rest, facts):
            raise _unreadable(sentence, topic or "budget")
        if topic and _rule_is_left(rest, bool(facts), sentence, topic):
            raise _unreadable(sentence, topic)
        # Acceptance needs every clause of the bar, never one of them.
        if number and topic == "bar" and " or " in text and _states(facts, "bar."):
            raise _unreadable(sentence, topic)
        pieces = re.split(r",| and |;", rest)
        if any(_USED not in piece and _DEMAND.search(piece) for piece in pieces[1:]):
            reading.whole = False
        if len(pieces) > 1 and _USED not in pieces[0] and re.match(r"no\b|do not|never", rest):
            reading.whole = False
    if _states(reading.facts, "bar.") and "holdout" in text:
        reading.facts.append(Fact("bar.on_holdout", True, sentence.line))
    return reading


def says_nothing(sentence: Sentence) -> bool:
    return bool(_NOTHING.fullmatch(sentence.text.lower()))


def _use_phrases(rest: str, whole: str, sentence: Sentence) -> tuple[str, list[Fact], bool]:
    facts: list[Fact] = []
    exact = False
    for phrase in PHRASES:
        if phrase.applies(sentence.section, whole):
            for match in re.finditer(phrase.pattern, rest):
                facts += [Fact(*fact, sentence.line) for fact in phrase.facts(match).items()]
                exact |= phrase.exact
            rest = re.sub(phrase.pattern, _USED, rest)
    return rest, facts, exact


def _states(facts: list[Fact], group: str) -> bool:
    return any(fact.name.startswith(group) for fact in facts)


def _has_qualifiers(rest: str, facts: list[Fact]) -> bool:
    """Whether words are left that could change what the numbers mean."""
    words = set(re.findall(r"[^\W\d]+", rest)) - _FILLER
    # A holdout budget comes with words of its own.
    return bool(words & _HEDGES if _states(facts, "holdout.") else words)


def _topic(section: str, text: str) -> str | None:
    """Which kind of rule the sentence is bound to state if it holds a number."""
    if _HOLDOUT_CUE.search(text):
        return "holdout budget"
    if section == "stop_conditions" or re.search(STOP_CUE, text):
        return "stop rule"
    if section == "budget" or re.search(BUDGET_CUE, text):
        return "holdout budget" if section == "bar" else "budget"
    if section == "bar" or re.search(BAR_CUE, text):
        return "bar"
    return "exploration quota" if "exploration quota" in text else None


def _rule_is_left(rest: str, read_some: bool, sentence: Sentence, topic: str) -> bool:
    if re.search(rf"{NUMBER}|\d,\d", rest):
        return True
    if read_some or sentence.text.endswith(":"):
        return False
    if sentence.listed and sentence.section in ("bar", "stop_conditions", "budget"):
        return True
    return topic == "stop rule" and bool(_CONDITION.search(rest))


def _unreadable(sentence: Sentence, topic: str) -> UsageError:
    return UsageError(
        f"goal.md:{sentence.line}: cannot read this {topic}: “{one_line(sentence.text)}” "
        f"Write it like {WAYS_TO_WRITE[topic]}. If it is only a remark, quote it with `>`."
    )
