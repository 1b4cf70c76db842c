"""An OpenEvolve or ShinkaEvolve task folder. Its files are copied unchanged, and none is run."""

import ast
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from goalrun.adopting.draft import Draft, as_yaml, usual_rules
from goalrun.adopting.peer_settings import Carried, openevolve_settings, shinka_settings
from goalrun.errors import UsageError
from goalrun.python_source import FUNCTIONS, nodes_of, parsed
from goalrun.storage.snapshots import File, Snapshot
from goalrun.storage.trees import walk
from goalrun.text import read_document, show_size, some

_MAX_SOURCE, _MAX_TASK = 4 * 2**20, 512 * 2**20
_RUN_OUTPUT = ("openevolve_output", "results", "checkpoints", ".venv", "venv")
_KEY = re.compile(rb"""(?i)api_?key["']?[ \t]*[:=]\s*["']?(?!null\b)\w""")  # not ${NAME}
_EVALUATORS = {"evaluator.py": "initial_program.*", "evaluate.py": "initial.*"}


def from_task(
    root: Path, task: Path, config: Path | None, shared: Sequence[str], no_wall: bool
) -> Draft:
    task = task.resolve()
    evaluator, program = _files_of(task)
    if root == task:
        raise UsageError("Name a new folder for the campaign: goalrun init DIR --from TASK_DIR.")
    is_shinka, tree = evaluator.name == "evaluate.py", _tree(evaluator)
    carried = shinka_settings(task, config) if is_shinka else openevolve_settings(task, config)
    solution = f"solution/{program.name}"
    draft = Draft(root, {"solution": solution}, files={solution: program})
    _copy_task(draft, task)
    if program.suffix != ".py" and not no_wall:
        raise UsageError(
            f"{evaluator.name} builds or runs {program.name} itself, and only Python can be called "
            "across the wall. Give --no-wall to let it, which labels every score."
        )
    if is_shinka:
        draft.add_harness("shinka.py", "evaluate_task.py")
        draft.add_harness("shinka_core.py", "shims/shinka/core.py")
        draft.files["harness/shims/shinka/__init__.py"] = ""
    else:
        draft.add_harness("openevolve.py", "evaluate_task.py")
        draft.add_harness("openevolve_result.py", "shims/openevolve/evaluation_result.py")
        draft.files["harness/shims/openevolve/__init__.py"] = ""
    draft.add_harness("task.py", "task_support.py")
    _add_commands(draft, carried, tree, is_shinka)
    draft.front |= {"wall": False} if no_wall else {"stand_in": True}
    draft.front |= {"failure_scores": _failure_scores(tree, draft), "scorer_only": ["harness"]}
    if helpers := sorted({*_helpers_of(program, evaluator), *shared}):
        _share(draft, task, helpers)
    draft.front["limits"] = {"seconds": carried.seconds}
    if (task / "requirements.txt").is_file():
        draft.files["requirements.txt"] = task / "requirements.txt"
    _add_documents(draft, carried, Snapshot({solution: File(program.read_bytes())}))
    return draft


def _files_of(task: Path) -> tuple[Path, Path]:
    for name, pattern in _EVALUATORS.items():
        if (task / name).is_file() and len(programs := list(task.glob(pattern))) == 1:
            return task / name, programs[0]
    raise UsageError(
        f"{task} is not a task folder. OpenEvolve's has evaluator.py and one initial_program.*, and "
        "ShinkaEvolve's has evaluate.py and one initial.*."
    )


def _tree(path: Path) -> ast.Module:
    if not (tree := parsed(read_document(path, _MAX_SOURCE))):
        raise UsageError(f"{path} is not valid Python. Mend it.")
    return tree


def _copy_task(draft: Draft, task: Path) -> None:
    total, left = 0, [f"{it}/" for it in _RUN_OUTPUT if (task / it).is_dir()]
    for path, entry in walk(task, True, [*(task / it for it in _RUN_OUTPUT), draft.root]):
        if entry.is_file() and _may_hold_a_key(task / path):
            left.append(path)
        elif entry.is_file():
            draft.files[f"harness/task/{path}"] = task / path
            if (total := total + entry.stat().st_size) > _MAX_TASK:
                raise UsageError(
                    f"{task} is over {show_size(_MAX_TASK)}. Move its large data out, "
                    "and name that in `datasets`."
                )
    if left:
        draft.notes.append(
            f"Left out as a run's output, or as holding a key: {some(left, 12)}. "
            "Copy to harness/task/ any that the evaluator needs."
        )


def _may_hold_a_key(path: Path) -> bool:
    """harness/ is meant to be committed."""
    is_settings = path.suffix in (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg")
    return (
        path.name.startswith(".env")
        or path.suffix == ".env"
        or (is_settings and bool(_KEY.search(path.read_bytes())))
    )


def _add_commands(draft: Draft, carried: Carried, evaluator: ast.Module, is_shinka: bool) -> None:
    def command(*words: str) -> str:
        return shlex.join(["python3", "harness/evaluate_task.py", draft.front["solution"], *words])

    if is_shinka:
        draft.front["score"] = command(*carried.arguments)
        return
    defined = {it.name for it in evaluator.body if isinstance(it, FUNCTIONS)}
    stages: list[str] = []
    while carried.thresholds is not None and len(stages) <= min(2, len(carried.thresholds)):
        if (name := f"evaluate_stage{len(stages) + 1}") not in defined:
            break
        stages.append(name)
    functions = stages or ["evaluate"]
    draft.front["score"] = command(",".join(functions), *carried.arguments)
    if screens := list(zip(functions[:-1], carried.thresholds or (), strict=False)):
        draft.front["stages"] = [
            {
                "score": command(",".join(functions[: place + 1]), *carried.arguments),
                "threshold": threshold,
            }
            for place, (_, threshold) in enumerate(screens)
        ]


def _failure_scores(evaluator: ast.Module, draft: Draft) -> list[float]:
    """Zero, and any constant score that is below it or is given in an `except`."""
    nodes = nodes_of(evaluator)
    handled = {it for node in nodes if isinstance(node, ast.ExceptHandler) for it in nodes_of(node)}
    constants = {
        name: value
        for it in evaluator.body
        for name, value in _named_values(it)
        if name.isidentifier()
    }
    found = {0.0}
    for node in nodes:
        for value in (it for name, it in _named_values(node) if name == "combined_score"):
            try:
                score = float(ast.unparse(constants.get(ast.unparse(value), value)))
            except ValueError:
                if node in handled:
                    draft.notes.append(
                        f"Line {value.lineno} of the evaluator works out a score after an error. If "
                        "that could beat the baseline, add it to `failure_scores` in goal.md."
                    )
                continue
            found |= {score} if abs(score) < 1e150 and (score < 0 or node in handled) else set()
    return sorted(found)


def _named_values(node: ast.AST) -> list[tuple[str, ast.expr]]:
    """In `{"name": …}`, `f(name=…)`, `name = …` and `x["name"] = …`."""
    places: list[tuple[ast.expr | None, ast.expr]] = []
    if isinstance(node, ast.keyword):
        return [(node.arg or "", node.value)]
    if isinstance(node, ast.Dict):
        places = list(zip(node.keys, node.values, strict=True))
    elif isinstance(node, ast.Assign):
        places = [(getattr(it, "slice", it), node.value) for it in node.targets]
    elif isinstance(node, ast.AnnAssign) and node.value:
        places = [(node.target, node.value)]
    return [(str(getattr(at, "id", getattr(at, "value", ""))), it) for at, it in places]


def _helpers_of(program: Path, evaluator: Path) -> set[str]:
    """The task's own modules and packages that the program imports. The evaluator is never one."""
    found, pending = set[str](), [program] * (program.suffix == ".py")
    for path in pending:
        for node in nodes_of(_tree(path)):
            names = [it.name for it in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            tops = filter(None, (it.partition(".")[0] for it in names))
            for name in {it + ending for it in tops for ending in ("", ".py")} - found:
                helper = program.with_name(name)
                is_package = (helper / "__init__.py").is_file()
                is_module = helper.suffix == ".py" and helper.is_file()
                if (is_package or is_module) and helper not in (evaluator, program):
                    found.add(name)
                    pending += helper.rglob("*.py") if is_package else [helper]
    return found


def _share(draft: Draft, task: Path, names: Sequence[str]) -> None:
    for name in names:
        copies = {
            at: it for at, it in draft.files.items() if f"{at}/".startswith(f"harness/task/{name}/")
        }
        if not copies:
            raise UsageError(f"--shared names {name}, which is not in {task}.")
        draft.files |= {
            at.replace("harness/task/", "solution/", 1): it for at, it in copies.items()
        }
    draft.front["shared"] = [f"solution/{it}" for it in names]
    draft.notes.append(
        f"The program can read {some(names)}. The rest of the task is the scorer's alone."
    )


def _add_documents(draft: Draft, carried: Carried, solution: Snapshot) -> None:
    target = "Improve the evaluator's score. Higher is better."
    if carried.statement:
        draft.files["spec.md"] = carried.statement.strip() + "\n"
        target += " `spec.md` states the task."
    else:
        draft.notes.append(
            "No task statement was found. Write one in spec.md before a model is used."
        )
    budget = f"{carried.iterations} cycles" if carried.iterations else "8 hours"
    draft.prose = f"# Goal\n\n{target}\n\n{usual_rules(solution, budget)}"
    if carried.settings:
        draft.files["goalrun.yaml"] = as_yaml(carried.settings)
    if "model" in carried.settings:
        where = carried.settings.get("base_url", "OpenAI")
        draft.notes.append(
            f"goalrun.yaml names the task's models, so `cycle` and `run` send OPENAI_API_KEY to {where}, "
            "or to OPENAI_BASE_URL if you set that. Delete `model` there to search without one."
        )
    draft.notes += carried.notes
    if carried.left:
        draft.notes.append(f"Not carried over: {', '.join(carried.left)}.")
