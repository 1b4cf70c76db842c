"""What a phrase is, and the cues that tell what a sentence is about."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

Facts = Mapping[str, object]
Reader = Callable[[re.Match[str]], Facts]

NO = r"(?:\bno\b|\bnever\b|\bnot\b|n't\b|\bwithout\b|\bavoid\b)"
CALLS = r"(?:calls?|runs?|times?|looks?|quer(?:y|ies)|evaluations?|checks?|submissions?)"
USED = "\ue000"  # stands where a phrase has been read

BAR_CUE = (
    r"^(?:the |acceptance )?bar\b(?! chart)|\bbar(?::| is| of| at)|\bsuccess (?:criteri|means|is\b)|"
    r"\b(?:accept(?:ed)?|done) (?:when|if|at)\b|\bholdout\b.*[<>]|[<>].*\bholdout\b|\bprobe gap\b.*[<>]|"
    r"\b(?:no|every|each|worst) (?:\w+ )?category.*[<>]|\b(?:composite|score) [<>]|"
    r"^(?:goal|target|objective)(?: \S+)?: (?:\S+ ){0,2}(?:[<>]|[\d.]+%|0?\.\d)|"
    r"^(?:threshold|pass mark):|\buntil\b.*[<>]|"
    r"^(?:reach|achieve|get|hit)\b.*(?:[<>]|\d%|0\.\d)"
)
STOP_CUE = (
    r"(?:^|: )(?:stop|halt|give up)(?: only)? (?:when|after|if|at|on|once)\b|"
    r"^(?:saturation|patience):|^terminate after \d"
)
BUDGET_CUE = (
    r"\bbudgets?(?::| is\b| of\b| <=)|^budget|(?:^|\bnot |n't |\bnever )spend\b|\bspend <=|"
    r"\bceiling(?::| is\b| of\b)|\b(?:time|cost|wall-clock) (?:limit|cap)\b|^timeout\b|"
    r"(?:<=?|\b(?:max(?:imum)?|up to|limit|cap|capped at|within|under)\b:?(?: of)?) (?:us)?\$ ?\d"
)
HOLDOUT_CUE = (
    rf"\bholdout\b.*(?:\bbudget|\blimit|\d {CALLS}\b(?! (?:bigger|larger|smaller|more|as|the)\b))|"
    rf"\d (?:holdout )?{CALLS}\b.*\bholdout\b|\d holdout {CALLS}\b"
)


@dataclass(frozen=True)
class Phrase:
    pattern: str
    facts: Reader
    sections: tuple[str, ...] = ()  # where it counts; with `cue`, also wherever that is found
    cue: str | None = None
    # What other words in its sentence mean: they could change the rule, so it is refused; or they
    # are further demands, so it is enforced only in part; or they explain it.
    others: Literal["refuse", "demand", "explain"] = "explain"

    def applies(self, section: str, sentence: str) -> bool:
        if not self.sections and not self.cue:
            return True
        return section in self.sections or bool(self.cue and re.search(self.cue, sentence))


def flag(name: str, value: object = True) -> Reader:
    return lambda _: {name: value}


def counted(name: str) -> Reader:
    return lambda match: {name: int(match["count"])}
