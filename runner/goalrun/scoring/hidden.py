"""A run on a hidden split. Whatever it prints or fails with goes to the vault and nowhere else."""

from goalrun.scoring.measurement import Failure, Measurement
from goalrun.scoring.score_line import Score
from goalrun.storage.vault import Vault


def keep_in_vault(vault: Vault, title: str, run: Measurement) -> None:
    result = run.result
    said = (
        f"{result.reason}\n{result.scorer_log}" if isinstance(result, Failure) else result.feedback
    )
    cases = f"cases: {result.cases}" if isinstance(result, Score) and result.cases else None
    vault.keep_log("hidden.log", title, "\n".join(filter(None, (said, cases, run.log))))


def public_part(score: Score, dev: Score) -> Score | None:
    """Its aggregates, or None if it lacks one of dev's categories."""
    if dev.categories.keys() - score.categories.keys():
        return None
    # A name that dev does not have may have come from the hidden data.
    others = [value for name, value in score.categories.items() if name not in dev.categories]
    categories = {name: score.categories[name] for name in dev.categories}
    categories |= {f"(hidden category {n})": value for n, value in enumerate(others, 1)}
    return Score(categories, score.composite, score.failing_count)
