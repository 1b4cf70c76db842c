"""The goal of a campaign's folder, checked against the files that it names."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from goalrun.errors import UsageError
from goalrun.goal.memo import parse_afresh
from goalrun.goal.model import Goal, Packages
from goalrun.storage.freeze import ALWAYS_FROZEN
from goalrun.storage.trees import is_within
from goalrun.text import read_document

MAX_GOAL = 256 * 2**10
MAX_SPEC = 2**20
MAX_TOLD = 30_000  # characters of either that a proposer is given
_RESERVED = (
    *ALWAYS_FROZEN,
    "out",
    "answers",
    "LOG.md",
    "CONCEPTS.md",
    "BRIEF.md",
    "HUMAN_DIRECTIVE.md",
    "earlier",
    ".goalrun",
    ".goalrun-id",
    ".git",
)

WAYS_TO_MEET = (
    "Either keep the wall, with `stand_in: true` if the harness imports or starts Python files, or "
    "with `run:` and a command that writes to out/ (or `serve:`, or `score: FILE.py:FUNCTION`); or "
    "set `wall: false` to let the harness run the solution itself."
)
_NEVER_MEETS = (
    f"The scorer cannot see the solution, and nothing carries results across. {WAYS_TO_MEET}"
)


def unmet_needs(goal: Goal) -> list[str]:
    """What a goal that is valid as written must add before it can start."""
    needs = [_NEVER_MEETS] * (not goal.meets_solution)
    if goal.is_long and not goal.dry_run:
        needs.append(
            "A job with GPUs or over ten minutes must pass a dry run before each launch. Set "
            "`dry_run:` to a command that tries the solution in a few seconds."
        )
    return needs


def load_goal(root: Path, parse: Callable[[str], Goal] = parse_afresh) -> Goal:
    if not (root / "goal.md").is_file():
        raise UsageError(f"There is no goal.md in {root}. Go to a campaign's folder.")
    return _with_requirements(root, parse(read_document(root / "goal.md", MAX_GOAL)))


def _with_requirements(root: Path, goal: Goal) -> Goal:
    path = goal.requirements
    if path is True:  # an image of the user's own already has what it needs
        is_usual = not (goal.image or goal.dockerfile) and (root / "requirements.txt").is_file()
        path = "requirements.txt" if is_usual else False
    if not isinstance(path, str):
        return replace(goal, requirements=False)
    from goalrun.goal.requirements import requirements_in

    listed, own = tuple(requirements_in(root, path)), goal.packages
    return replace(
        goal, requirements=path, packages=Packages(own.solution + listed, own.scorer + listed)
    )


def load_spec(root: Path) -> str:
    path = root / "spec.md"
    return read_document(path, MAX_SPEC) if path.is_file() else ""


def layout_problems(root: Path, goal: Goal) -> list[str]:
    """What would stop the campaign from starting."""
    problems = []
    solution = root / goal.solution
    if not solution.exists():
        problems.append(
            f"The solution, {goal.solution}, does not exist. Create it, or set `solution`."
        )
    if goal.dockerfile and not (root / goal.dockerfile).is_file():
        problems.append(f"`dockerfile` names {goal.dockerfile}, which does not exist.")
    controls, certify = (*goal.controls.good, *goal.controls.bad), goal.certify
    regimes = [f"{it}/inputs" for it in certify.regimes]
    for setting, paths, home in (
        ("scorer_only", goal.scorer_only, None),
        ("shared", goal.shared, None),
        ("controls", controls, "harness"),
        ("certify.known_methods", certify.known_methods, "harness"),
        ("certify.regimes", regimes, "eval"),
    ):
        for path in paths:
            if not (root / path).exists():
                problems.append(
                    f"`{setting}` names {path}, which does not exist. Correct the path."
                )
            elif home and not is_within(path, home):
                problems.append(f"`{setting}` names {path}, which must be in {home}/.")
    problems += _scorer_problems(root, "score", goal)
    problems += _script_problems(root, "generate", goal.generate or "", goal)
    others = [("stages", goal.at_stage(it)) for it in goal.stages]
    for setting, other in others + [("certify.checker", goal.by_checker)] * bool(certify.checker):
        problems += _scorer_problems(root, setting, other)
        if (bool(other.score_function), bool(other.run)) != (
            bool(goal.score_function),
            bool(goal.run),
        ):
            problems.append(
                f"`{setting}` must meet the solution as the scorer does: FILE.py:FUNCTION if `score` "
                "is that and a command if not, and with a `run` only if the goal has one."
            )
    if goal.pairwise and (goal.probe or goal.repeats):
        problems.append(
            "A `pairwise` score is relative to the incumbent, so it has no `probe` or `repeats`. "
            "Remove them."
        )
    if goal.priorities and goal.explore_every:
        problems.append("`priorities` and the exploration quota both choose a category. Keep one.")
    if certify.checker == goal.score:
        problems.append(
            "`certify.checker` is the scorer itself. Write an independent one, or leave it out."
        )
    return problems


def _scorer_problems(root: Path, setting: str, goal: Goal) -> list[str]:
    return _script_problems(
        root, setting, goal.score_function[0] if goal.score_function else goal.score, goal
    )


def check_paths(root: Path, goal: Goal) -> None:
    """Refuses a goal that would let a cycle write where it must not, or hide nothing."""
    solution = root / goal.solution
    if any(is_within(goal.solution, path) for path in _RESERVED):
        raise UsageError(
            f"`solution` is {goal.solution}, which goalrun freezes or uses itself. "
            "Keep the solution in a file or folder of its own."
        )
    if solution.parent.resolve() != solution.parent:
        raise UsageError(f"{goal.solution} lies behind a symbolic link. Name its real path.")
    if goal.dockerfile and is_within(goal.dockerfile, goal.solution):
        raise UsageError("`dockerfile` is inside the solution, which may change. Move it out.")
    taken = [*_RESERVED, goal.solution, *["data"] * bool(goal.datasets)]
    for path in (*goal.scorers_own, *goal.shared):
        if other := next((it for it in taken if is_within(path, it) or is_within(it, path)), None):
            raise UsageError(
                f"{path} is in `scorer_only` or `shared`, and overlaps {other}. Name each path once, "
                "and keep it apart from the solution."
            )
        taken.append(path)


def _script_problems(root: Path, setting: str, command: str, goal: Goal) -> list[str]:
    words = command.split()
    if words and re.fullmatch(r"python3?|sh|bash", words[0]):
        words = words[1:]
    if not words or not re.fullmatch(r"(?!/)[\w./-]+\.(py|sh)|(\./)?harness/[\w./-]+", words[0]):
        return []
    script = words[0].removeprefix("./")
    seen = ["harness"] if setting == "generate" else ["harness", *goal.scorers_own, *goal.shared]
    if setting == "score" and is_within(script, goal.solution):
        if goal.wall:
            return [
                f"`score` runs {script}, which is the solution, so a trial could print any score. Have "
                "`run` start it and write its result to out/ for a scorer in harness/ to measure, or "
                "set `wall: false` to trust what it prints."
            ]
    elif not any(is_within(script, it) for it in seen):
        return [
            f"`{setting}` runs {script}, which its sandbox does not see. Move it into harness/."
        ]
    if not (root / script).is_file():
        return [
            f"{script} does not exist. Create it, or set `{setting}` in goal.md's front matter."
        ]
    if script.endswith(".sh") and b"\r\n" in (root / script).read_bytes():
        return [f"{script} has Windows line ends, which sh cannot run. Save it with LF."]
    return []
