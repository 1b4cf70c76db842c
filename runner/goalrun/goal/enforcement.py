"""What the runner does about each fact. A fact that is not listed here is only advice."""

from goalrun.goal.model import Fact

_HOW = {
    "solution": "only this may change",
    "run": "runs in the solution's sandbox",
    "dry_run": "must pass before `run` starts",
    "score": "runs in the scorer's sandbox",
    "scorer_only": "mounted for the scorer alone",
    "generate": "makes the hidden splits when an epoch begins",
    "wall": "a score without the wall is labelled",
    "image": "frozen by its ID",
    "dockerfile": "built once, then frozen by its ID",
    "limits": "capped from outside the job",
    "minimise": "decides which trial is better",
    "frozen": "checksummed before and after each cycle, and mounted read-only",
    "no_network": "sandboxes have no network",
    "deterministic": "a gain must repeat exactly",
    "log": "written after each cycle",
    "budget.tokens": "checked before each model call",
    "budget.dollars": "checked before each model call",
}

# These qualify another fact of the same sentence.
_QUALIFIERS = ("metric", "bar.exclusive", "bar.in_percent")


def how_enforced(facts: list[Fact]) -> list[str | None]:
    """One entry for each rule among the facts of a sentence."""
    states_bar = any(fact.name.startswith("bar.") for fact in facts)
    hows = []
    for name, value, _ in facts:
        if name.startswith(_QUALIFIERS) or (name == "minimise" and states_bar):
            continue
        name = name.removeprefix("usual.")
        how = _HOW.get(name) or _HOW.get(name.partition(".")[0])
        hows.append(how and how.format(value))
    return list(dict.fromkeys(hows))
