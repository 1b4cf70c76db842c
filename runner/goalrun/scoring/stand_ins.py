"""The files that a scorer finds in the solution's place, under `stand_in: true`."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from goalrun.python_source import FUNCTIONS, parsed
from goalrun.storage.snapshots import File, Snapshot

Modules = Mapping[str, Sequence[str]]  # each one's names, by path

_OPENING = """\
#!/usr/bin/env python3
import sys as _sys; _sys.path.append("/goalrun")
__import__("_goalrun_worker.stand_ins").stand_ins.become(globals(), {path!a}, {names!a})
"""
# Tools load these unasked.
_HOOKS = ("conftest.py", "sitecustomize.py", "usercustomize.py")


def modules_of(baseline: Snapshot) -> dict[str, list[str]]:
    """Only the baseline's get stand-ins. A new json.py would otherwise be the scorer's json."""
    bodies = {
        path: getattr(parsed(text), "body", ())
        for path, text in baseline.texts.items()
        if path.endswith(".py") and PurePosixPath(path).name not in _HOOKS
    }
    defined = {path: [*_defined(body)] for path, body in bodies.items()}
    by_module: dict[str, list[str]] = {}
    for path, names in defined.items():
        module = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
        by_module.setdefault(module, []).extend(names)
    return {path: [*defined[path], *_passed_on(body, by_module)] for path, body in bodies.items()}


def _defined(body: Sequence[ast.stmt]) -> Iterator[str]:
    for it in body:
        if isinstance(it, (*FUNCTIONS, ast.ClassDef)):
            yield it.name
        elif isinstance(it, ast.Assign | ast.AnnAssign):
            targets = it.targets if isinstance(it, ast.Assign) else [it.target]
            names = (name for target in targets for name in getattr(target, "elts", [target]))
            yield from (name.id for name in names if isinstance(name, ast.Name))


def _passed_on(body: Sequence[ast.stmt], by_module: Modules) -> Iterator[str]:
    """Only from the solution's own modules: a trial must not get to replace the harness's isclose."""
    for it in body:
        if isinstance(it, ast.ImportFrom):
            own = by_module.get((it.module or "").rpartition(".")[2], ())
            for alias in it.names:
                if alias.name == "*":
                    yield from own
                elif alias.name in own:
                    yield alias.asname or alias.name


def stand_ins(solution: Snapshot, modules: Modules | None) -> Snapshot:
    modules = modules_of(solution) if modules is None else modules
    present = ((path, solution.files[path]) for path in modules if path in solution.files)
    return Snapshot({path: _stand_in(path, file, tuple(modules[path])) for path, file in present})


@lru_cache(maxsize=20_000)
def _stand_in(path: str, file: File, names: tuple[str, ...]) -> File:
    public = [it for it in names if not it.startswith("__")]
    text = _OPENING.format(path=path, names=public) + _never_run(file.text or "")
    return File(text.encode(), "executable")


def _never_run(source: str) -> str:
    """The code under `if False:`, for a harness that reads it to look for forbidden calls."""
    if not (module := parsed(source)):
        return ""
    body = [
        it
        for it in module.body
        if not (isinstance(it, ast.ImportFrom) and it.module == "__future__")
    ]
    try:
        text = ast.unparse(ast.If(ast.Constant(False), body or [ast.Pass()], [])) + "\n"
        (only,) = ast.parse(text).body
        return text if isinstance(only, ast.If) and not only.orelse else ""
    except (SyntaxError, ValueError, RecursionError):
        return "raise SyntaxError('the solution is too deeply nested to be shown')\n"
