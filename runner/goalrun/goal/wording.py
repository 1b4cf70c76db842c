"""The many ways to write a number or a comparison, brought to one."""

import re
import unicodedata

NUMBER = r"(?<![\w.,/])(?<![a-z]-)-?(?:\d+(?:\.\d+)?|\.\d+)(?:e-?\d+)?(?!\d|[.,]\d)"
COUNT = r"(?<![\w.,/-])\d+(?![.,]?\d)"
SPAN = r"(?:seconds?|secs?|s|minutes?|mins?|hours?|hrs?|h|days?|d|weeks?)\b"
CYCLES = r"(?:cycles?|iterations?|rounds?|generations?)\b"
OF_A_HUNDRED = r"(?<=\d)(?: ?/ ?| out of )100\b(?![.,]?\d)"

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_ORDINAL_VALUES = {word: value for value, word in enumerate(_ORDINALS.split(), 2)}
_ORDINAL_VALUES |= {"other": 2, "fifteenth": 15, "twentieth": 20}
_SCALES = {"hundred": 100, "k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6}

# A number word counts only before a unit: "two clauses, not one" states no rule.
_WORD = "|".join(_VALUES)
_UNIT = (
    rf"{SPAN}|{CYCLES}|calls?|runs?|times?|looks?|quer(?:y|ies)|evaluations?|trials?|tokens?|submissions?|"
    r"dollars?|percent|per\b|in (?:total|all)|total|overall|[kmg]i?b\b|entries"
)
_NUMBER_WORDS = re.compile(
    rf"\b((?:{_WORD})(?:[ -](?:{_WORD}))?)(?=[ -](?:dozen|hundred|thousand|million)\b|"
    rf"[ -](?:(?:consecutive|straight|successive|stalled|holdout|more) )?(?:{_UNIT}))"
)
_COMPARISONS = [
    (  # only of an amount, since "the score cannot exceed 1" is a remark
        r"\b(?:(?:must|should|may|do) not|don't|never) (?:exceed|use more than)"
        r"(?= \$\d| [\d.]+ (?:tokens|dollars|hours))",
        "<=",
    ),
    (r"≥|⩾|=>|\bat least\b|\bno (?:less|lower) than\b|\bat or above\b", ">="),
    (r"≤|⩽|=<|\bat most\b|\bno (?:more|higher|greater) than\b|\bat or below\b", "<="),
    (r"\bgreater than or equal to\b", ">="),
    (r"\bless than or equal to\b", "<="),
    (r"\b(?:above|exceeds?|(?:greater|more|higher|larger|bigger) than)\b(?= \$?-?\.?\d)", ">"),
    (r"\b(?:below|under|(?:less|lower|smaller|fewer) than)\b(?= \$?-?\.?\d)", "<"),
    (rf"({NUMBER}%?) or (?:more|higher|above|greater)\b", r">= \1"),
    (rf"({NUMBER}%?) or (?:less|lower|below)\b", r"<= \1"),
]
_HOURS = {"s": 1 / 3600, "m": 1 / 60, "h": 1, "d": 24, "w": 168}


def normalise(text: str) -> str:
    text = re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", text)  # or 10⁶ would become 106
    text = unicodedata.normalize("NFKC", text).lower().replace("->", "→")
    text = re.sub("[`\u200b\ufeff]", "", text).replace("’", "'")
    text = re.sub(r"^[\u2600-\u27bf\ufe0f\U0001f000-\U0001faff ]*(?:please,? )?", "", text)
    text = re.sub(rf"^(tokens|trials|{CYCLES})(?::| \|) ([\d,.]+ ?[km]?)\W*$", r"total \2 \1", text)
    text = re.sub("[−\u2010\u2011]", "-", text)
    text = re.sub(r"\bh[eo]ld[- ]?out\b", "holdout", text)
    text = re.sub(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])", _without_commas, text)
    text = re.sub(
        r"(?<![\d.,])\d{1,3}(?: \d{3})+(?= trials| tokens)", lambda m: m[0].replace(" ", ""), text
    )
    text = _NUMBER_WORDS.sub(lambda m: str(sum(map(_VALUES.__getitem__, _words(m[1])))), text)
    text = re.sub(r"\bhalf an? (?=dozen|million|hour|day|[kmg]\w*b(?:yte)?\b)", "0.5 ", text)
    text = re.sub(r"\ba (?=dozen|hundred|thousand|million|[kmg]\w*byte)", "1 ", text)
    text = re.sub(r"\b([kmg])(?:ilo|ega|iga)bytes?\b", r"\1b", text)
    text = re.sub(rf"({NUMBER}) dozen\b", lambda m: f"{12 * float(m[1]):g}", text)
    text = re.sub(
        rf"({NUMBER}) ?({'|'.join(_SCALES)})\b(?= tokens| trials| {CYCLES})", _scaled, text
    )
    text = re.sub(
        rf"\bevery ({'|'.join(_ORDINAL_VALUES)})(?= {CYCLES})",
        lambda m: f"every {_ORDINAL_VALUES[m[1]]}",
        text,
    )
    text = re.sub(r"\bevery (\d+)(?:st|nd|rd|th)\b", r"every \1", text)
    text = re.sub(r"\bonce(?= (?:per|a|an|every|each|in)\b)", "1 time", text)
    text = re.sub(r"\b(scored|used|run|called|measured) (?:only )?once\b", r"\1 1 time", text)
    text = re.sub(r"\b(evaluated|holdout:?) (?:only )?once(?=\W*$)", r"\1 1 time", text)
    text = re.sub(r"\b(after|for|than|most|within) an? (?=hour|day|minute)", r"\1 1 ", text)
    text = re.sub(
        r"(\d+) ?h(?:ours?)? (?:and )?(\d+) ?m(?:in(?:ute)?s?)?\b",
        lambda m: f"{int(m[1]) * 60 + int(m[2])} minutes",
        text,
    )
    text = re.sub(r"\btwice\b", "2 times", text)
    text = re.sub(r"(?<=\d) ?(?:%|percent\b|per cent\b)", "%", text)
    text = re.sub(r"\b(top-\d+|p\d\d) (?=accuracy|error|latency)", r"\1_", text)
    # The scale is the scorer's, so naming it changes nothing.
    text = re.sub(OF_A_HUNDRED, "", text)
    text = re.sub(r",? \(?(?:on (?:a|the) )?0(?: ?[-–] ?| to )100 scale\)?", "", text)
    for spelling, operator in _COMPARISONS:
        text = re.sub(spelling, operator, text)
    text = re.sub(r"([<>]=?)", r" \1 ", text.replace("|", " "))
    return " ".join(text.split())


def hours(amount: str | None, unit: str) -> float:
    return float(amount or 1) * _HOURS[unit[0]]


def fraction(written: str) -> float:
    return round(float(written[:-1]) / 100, 12) if written.endswith("%") else float(written)


def _words(text: str) -> list[str]:
    return re.split("[ -]", text)


def _without_commas(match: re.Match[str]) -> str:
    return match[0].replace(",", "")


def _scaled(match: re.Match[str]) -> str:
    return f"{float(match[1]) * _SCALES[match[2]]:.0f}"
