"""A goal and a harness for a repository that has neither."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from goalrun.adopting import cases
from goalrun.adopting.draft import Draft, usual_rules
from goalrun.errors import UsageError
from goalrun.goal.document import split_front_matter
from goalrun.goal.load import MAX_GOAL
from goalrun.goal.parse import parse_goal
from goalrun.storage import git
from goalrun.storage.trees import is_litter, is_within, walk
from goalrun.storage.worktree import WorkingTree
from goalrun.text import read_document, some

BRIEFS = ("program.md", "PROJECT_BRIEF.md")
_USUAL_SOLUTIONS = ("solution", "src", "lib", "train.py", "main.py")
_NOT_SOLUTIONS = re.compile(
    r"tests?|test_.*|.*_test\.py|conftest\.py|setup\.py|noxfile\.py|harness|eval|docs?|examples?"
)
_SHARING = re.compile(
    rb"\b(?:tmp_path|tmpdir|capsys|capfd|caplog|monkeypatch|mock|pytest\.warns)\b"
)
_USUAL_TESTS = ("tests", "test")
_TEST_SETTINGS = ("conftest.py", "pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")


@dataclass(frozen=True)
class Wishes:
    solution: str | None = None
    tests: str | None = None
    score: str | None = None
    run: str | None = None
    cases: Path | None = None
    answers: Sequence[str] | None = None
    holdout: float = 0.3
    shared: Sequence[str] = ()
    brief: Path | None = None
    minimise: bool = False
    no_wall: bool = False


def from_repository(root: Path, wishes: Wishes) -> Draft:
    solution = _inside(root, wishes.solution) if wishes.solution else _find_solution(root, wishes)
    draft = Draft(root, {"solution": solution})
    shared = [_inside(root, it) for it in wishes.shared]
    hidden: list[str] = []
    has_answers = False
    if wishes.cases:
        cases.refuse_if_visible(root, wishes.cases, [solution, "eval", *shared])
        has_answers = cases.split_cases(draft, wishes.cases, wishes.answers, wishes.holdout)
    elif (
        given := sorted(path for path, _ in walk(root / "eval/dev", True))
        if (root / "eval/dev").is_dir()
        else []
    ):
        hidden += _labels_among(given, wishes.answers, root)
    if (root / "harness").is_dir():
        hidden.append("harness")  # it may hold labels
    if wishes.score or (not wishes.tests and (root / "harness/score.sh").is_file()):
        target = "Improve the solution's score."
        hidden += _own_scorer(draft, wishes, shared)
    elif has_answers:
        target = "Make the solution's output match each case's answer. The composite is the share that does."
        _by_cases(draft, wishes)
    else:
        target = "Make the tests pass. The composite is the share that do."
        hidden += _by_tests(draft, wishes, shared)
    draft.front |= {name: it for name, it in (("scorer_only", hidden), ("shared", shared)) if it}
    draft.front |= {"wall": False} if wishes.no_wall else {}
    draft.front["limits"] = {"seconds": 600}
    _add_prose(draft, wishes, target)
    _note_what_is_unseen(draft, [solution, *hidden, *shared])
    return draft


def _note_what_is_unseen(draft: Draft, seen: Sequence[str]) -> None:
    root = draft.root
    modules = sorted(it.name for it in root.glob("*.py") if not _NOT_SOLUTIONS.fullmatch(it.name))
    if unseen := [it for it in modules if it not in seen]:
        draft.notes.append(
            f"No sandbox sees {some(unseen)}. List what is needed under `shared` in goal.md."
        )
    if (root / "pyproject.toml").is_file() and not (root / "requirements.txt").is_file():
        draft.notes.append(
            "pyproject.toml's packages are not installed. Name them in requirements.txt."
        )


def _inside(root: Path, given: str) -> str:
    path = Path(os.path.normpath(root / given))
    if not path.exists() or not path.is_relative_to(root) or path == root:
        raise UsageError(f"{given} must be a file or folder in {root}, and not the whole of it.")
    return path.relative_to(root).as_posix()


def _find_solution(root: Path, wishes: Wishes) -> str:
    entries = sorted(it for it in root.iterdir() if not is_litter(it.name)) if root.is_dir() else []
    code = [it for it in entries if it.suffix == ".py" or (it / "__init__.py").is_file()]
    named = f"{wishes.score or ''} {wishes.tests or ''}"
    names = [
        it.name for it in code if not _NOT_SOLUTIONS.fullmatch(it.name) and it.name not in named
    ]
    names = [it for it in names if it not in git.would_ignore(root, names)]
    found = [it for it in _USUAL_SOLUTIONS if (root / it).exists()][:1] or names
    if len(found) != 1:
        choice = (
            f"It could be {some(found)}."
            if found
            else "Or start from an example with --template NAME."
        )
        raise UsageError(f"Say which file or folder may change, with --solution PATH. {choice}")
    return found[0]


def _labels_among(paths: Sequence[str], given: Sequence[str] | None, root: Path) -> list[str]:
    patterns = cases.answer_patterns(given, root / "eval/dev", paths)
    labels = [it for it in paths if cases.is_answer(it, patterns)]
    if patterns and not labels:
        raise UsageError(f"No file in eval/dev matches {some(patterns)}. It has {some(paths)}.")
    # A whole folder by its own name, so that a label added later is hidden too.
    tops = {it.split("/")[0] for it in labels} - {
        it.split("/")[0] for it in set(paths) - set(labels)
    }
    return sorted({f"eval/dev/{top if (top := it.split('/')[0]) in tops else it}" for it in labels})


def _own_scorer(draft: Draft, wishes: Wishes, shared: Sequence[str]) -> list[str]:
    """Returns the paths that its command names."""
    solution, command = draft.front["solution"], wishes.score or "harness/score.sh"
    draft.front |= {"run": wishes.run} if wishes.run else {}
    # A test runner's status says only that some test failed.
    is_a_runner = re.match(r"make (?:test|check)\b|(?:python3? -m )?pytest\b", command)
    draft.front["score"] = f"{command} || true" if is_a_runner else command
    if not wishes.run and not wishes.no_wall and not re.search(r"\.py:\w+$", command):
        _use_stand_ins(draft, "Give --run with a command that writes to out/")
    named = [
        os.path.normpath(it.partition(":")[0]) for it in re.findall(r"[\w./-][\w./:-]*", command)
    ]
    named += ["Makefile", *_USUAL_TESTS] if "make" in named else []
    taken = [solution, "harness", "eval", ".", "..", *shared]
    paths = [
        it for it in dict.fromkeys(named) if not os.path.isabs(it) and (draft.root / it).exists()
    ]
    paths += [_inside(draft.root, wishes.tests)] if wishes.tests else []
    own = [
        it
        for it in paths
        if not any(is_within(it, other) or is_within(other, it) for other in taken)
    ]
    return [
        it
        for it in dict.fromkeys(own)
        if not any(it != other and is_within(it, other) for other in own)
    ]


def _use_stand_ins(draft: Draft, otherwise: str) -> None:
    if not any(
        it.endswith(".py") for it in WorkingTree(draft.root, draft.front["solution"]).read().files
    ):
        raise UsageError(
            f"The scorer is kept apart from the solution, and can call only Python across that wall. "
            f"{otherwise}, or give --no-wall to let the scorer run the solution itself."
        )
    draft.front["stand_in"] = True


def _by_cases(draft: Draft, wishes: Wishes) -> None:
    solution = draft.front["solution"]
    scripts = (
        it
        for it in (solution, f"{solution}/main.py")
        if it.endswith(".py") and (draft.root / it).is_file()
    )
    if not (command := wishes.run or next((f"python3 {shlex.quote(it)}" for it in scripts), None)):
        raise UsageError(
            "Say how to start the solution, with --run COMMAND. It gets one case on stdin."
        )
    draft.front["run"] = (
        "for CASE in eval/dev/*; do export CASE; "
        f'cat "$CASE"/* | ({command}) > "out/${{CASE##*/}}" || rm "out/${{CASE##*/}}"; done'
    )
    draft.front["score"] = "python3 harness/score_cases.py"
    draft.add_harness("score_cases.py", "score_cases.py")


def _by_tests(draft: Draft, wishes: Wishes, shared: Sequence[str]) -> list[str]:
    root, solution = draft.root, draft.front["solution"]
    folders = (
        [_inside(root, wishes.tests)]
        if wishes.tests
        else [it for it in _USUAL_TESTS if (root / it).is_dir()]
    )
    tests = folders or sorted(
        it.name for pattern in ("test_*.py", "*_test.py") for it in root.glob(pattern)
    )
    if not any(it.endswith(".py") or any((root / it).rglob("*.py")) for it in tests):
        raise UsageError(
            "Say how the solution is scored: --tests DIR for pytest, --score COMMAND for a scorer of "
            "your own, or --cases DIR with --answers."
        )
    if inner := [it for it in tests if is_within(it, solution)]:
        raise UsageError(
            f"{inner[0]} is inside the solution, so a trial could change it. Move it out."
        )
    if not wishes.no_wall:
        _use_stand_ins(draft, "Give --run and --score")
        sources = (
            it for at in tests for it in (root / at, *(root / at).rglob("*.py")) if it.is_file()
        )
        if sharing := {it.decode() for at in sources for it in _SHARING.findall(at.read_bytes())}:
            draft.notes.append(
                f"The tests use {some(sorted(sharing))}, which the solution cannot share from its own "
                "sandbox. If it must, add `wall: false` to goal.md's front matter."
            )
    draft.front["score"] = shlex.join(["python3", "harness/score_tests.py", solution, *tests])
    draft.front["packages"] = {"scorer": ["pytest"]}
    draft.add_harness("score_tests.py", "score_tests.py")
    return tests + [it for it in _TEST_SETTINGS if (root / it).is_file() and it not in shared]


def _add_prose(draft: Draft, wishes: Wishes, target: str) -> None:
    root = draft.root
    rules = usual_rules(WorkingTree(root, draft.front["solution"]).read())
    if not (
        brief := wishes.brief or next((root / it for it in BRIEFS if (root / it).is_file()), None)
    ):
        direction = "Lower" if wishes.minimise else "Higher"
        draft.prose = f"# Goal\n\n{target} {direction} is better.\n\n{rules}"
        if wishes.score and not wishes.minimise:
            draft.notes.append(
                "goal.md says that higher is better. If it is not, change that word."
            )
        return
    draft.prose = split_front_matter(read_document(brief, MAX_GOAL))[2]
    draft.front |= {"minimise": True} if wishes.minimise else {}
    draft.notes.append(
        f"goal.md begins from {brief.name}, which is not read again. "
        "Higher is better, unless it says `Lower is better.`"
    )
    try:
        parse_goal(both := f"{draft.prose}\n\n{rules}")
        draft.prose = both
    except UsageError:
        pass  # it has rules of its own that differ, or one that `init` goes on to report
