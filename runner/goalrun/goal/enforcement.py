"""What the runner does about each fact. A fact that is not listed here is only advice."""

from msgspec.structs import replace

from goalrun.goal.model import Clause, Fact

_REREADS = "cycles at zero, the brief includes the spec"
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
    "serve": "runs in the solution's sandbox while the scorer talks to it",
    "port": "shared by the two sandboxes alone",
    "lint": "must pass, in a sandbox, before a solution is scored",
    "probe": "restates dev when an epoch begins",
    "controls": "scored before anything is frozen",
    "repeats": "a noisy gain must hold over {} paired runs",
    "bar": "every clause is needed to accept",
    "holdout": "charged in the vault's ledger before each call",
    "holdout_is_aggregate": "only aggregates leave the vault",
    "budget": "the campaign stops when it is spent",
    "budget.tokens": "checked before each model call",
    "budget.dollars": "checked before each model call",
    "stop.bar": "an acceptance stops the campaign",
    "stop.budget": "the campaign stops when one is spent",
    "saturation_cycles": "stops after {} cycles with no gain",
    "min_gain": "a move under {} counts as none",
    "spiral_cycles": "growth over {} incumbents orders a clean-up, and more growth stops the campaign",
    "stall_rule": "after a stall, a change of constants alone is rejected",
    "explore_every": "1 cycle in {} is briefed on the weakest category, and ranks its gains by it",
    "reread_after": f"after {{}} {_REREADS}",
    "report_hours": "written to LOG.md every {:g} hours of active runtime",
    "closing_report": "written to LOG.md when the campaign stops",
    "anti_goals.identifiers": "a lint rejects known case names before scoring",
    "anti_goals.scorer_probing": "a lint rejects known ways of looking, and splits look alike",
    "anti_goals.data_file": "more than {:,} bytes of data in a file is rejected before scoring",
    "anti_goals.complexity": "a complexity over {} is rejected before scoring",
    "anti_goals.growth": "more than {:g} times the baseline's size is rejected before scoring",
    "anti_goals.new_files": "a file that the baseline lacks is rejected before scoring",
    "datasets": "checksummed, and mounted read-only under data/ where they lie",
    "packages": "installed for that sandbox alone, then frozen by version",
    "model": "one model, frozen by name, through the relay",
    "pairwise": "the scorer is shown the incumbent, and a tie is never kept",
    "priorities": "each cycle is given one category, and is kept only if that gains too",
    "rewrite_after": "a rewrite is rejected, unless a person allows one after {} cycles with no gain",
    "confirm": "waits for a person",
    "metric": "the scorer's line of that name is the composite",
    "expects_errors": "the harness's score stands when a call through a stand-in raises",
    "failure_scores": "a trial that beats the baseline with exactly such a score has failed",
    "stand_in": "the scorer imports stand-ins, whose calls run in the solution's sandbox",
    "shared": "checksummed, and mounted read-only in every sandbox",
    "requirements": "installed for both sandboxes, then frozen by version",
    "certify": "used by `goalrun certify`",
    "stages": "screen each proposal before it is scored, and never count as a score",
    "anti_goals.literals": "a table of more than {} entries is rejected before scoring",
}
_NEEDS = {
    "bar.probe_gap": "probe",
    "spiral_cycles": "probe",
    "bar.on_holdout": "holdout",
    "holdout": "holdout",
    "holdout_is_aggregate": "holdout",
}

# These qualify another fact of the same sentence.
_QUALIFIERS = (
    "bar.metric",
    "bar.unit",
    "usual.metric",
    "bar.exclusive",
    "in_percent",
    "bar.on_holdout",
)


def how_enforced(facts: list[Fact]) -> list[str | None]:
    """One entry for each rule among the facts of a sentence."""
    states_bar = any(fact.name.startswith("bar.") for fact in facts)
    hows = []
    for name, value, _ in facts:
        if name.startswith(_QUALIFIERS) or (name == "minimise" and states_bar):
            continue
        how = _entry(_HOW, name.removeprefix("usual."))
        is_off = value is False and name not in ("wall", "minimise")
        hows.append("turned off" if is_off else how and how.format(value))
    return list(dict.fromkeys(hows))


def unless_zero_is_best(clause: Clause) -> Clause:
    """For a score that is minimised."""
    if _REREADS not in (clause.how or ""):
        return clause
    return replace(clause, enforced=False, how="not when lower is better, since zero is no failure")


def splits_needed(facts: list[Fact]) -> tuple[str, ...]:
    return tuple(sorted({split for fact in facts if (split := _entry(_NEEDS, fact.name))}))


def _entry(table: dict[str, str], name: str) -> str | None:
    return table.get(name) or table.get(name.partition(".")[0])
