"""The goal of a campaign's folder, checked against the files that it names."""

import re
from pathlib import Path

from goalrun.errors import UsageError
from goalrun.goal.model import Goal
from goalrun.goal.parse import parse_goal
from goalrun.storage.freeze import ALWAYS_FROZEN
from goalrun.storage.trees import is_within
from goalrun.text import read_document

MAX_GOAL = 256 * 2**10
MAX_SPEC = 2**20
_RESERVED = (*ALWAYS_FROZEN, "out", "answers", "LOG.md", ".goalrun", ".goalrun-id", ".git")

NEVER_MEETS = (
    "The scorer cannot see the solution, and nothing carries results across. Either set `run:` to a "
    "command that writes to out/ (or `serve:`, or `score: FILE.py:FUNCTION`), or set "
    "`wall: false` to let the harness run the solution itself."
)


def load_goal(root: Path) -> Goal:
    if not (root / "goal.md").is_file():
        raise UsageError(f"There is no goal.md in {root}. Go to a campaign's folder.")
    return parse_goal(read_document(root / "goal.md", MAX_GOAL))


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
    controls = (*goal.controls.good, *goal.controls.bad)
    for setting, paths in (("scorer_only", goal.scorer_only), ("controls", controls)):
        absent = [path for path in paths if not (root / path).exists()]
        problems += [
            f"`{setting}` names {path}, which does not exist. Correct the path." for path in absent
        ]
    problems += [
        f"The control {it} must be in harness/." for it in controls if not is_within(it, "harness")
    ]
    scorer = goal.score_function[0] if goal.score_function else goal.score
    for setting, command in (("score", scorer), ("generate", goal.generate or "")):
        problems += _script_problems(root, setting, command)
    return problems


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
    for path in goal.scorer_only:
        if not (is_within(path, "eval") or is_within(path, "harness")):
            raise UsageError(f"`scorer_only` names {path}. Only eval/ and harness/ can be hidden.")


def _script_problems(root: Path, setting: str, command: str) -> list[str]:
    words = command.split()
    if words and re.fullmatch(r"python3?|sh|bash", words[0]):
        words = words[1:]
    if not words or not re.fullmatch(r"(?!/)[\w./-]+\.(py|sh)|(\./)?harness/[\w./-]+", words[0]):
        return []
    script = words[0].removeprefix("./")
    if not is_within(script, "harness"):
        return [f"`{setting}` runs {script}, but its sandbox sees only harness/. Move it there."]
    if not (root / script).is_file():
        return [
            f"{script} does not exist. Create it, or set `{setting}` in goal.md's front matter."
        ]
    if script.endswith(".sh") and b"\r\n" in (root / script).read_bytes():
        return [f"{script} has Windows line ends, which sh cannot run. Save it with LF."]
    return []
