"""The files that a scorer finds in the solution's place, under `stand_in: true`."""

import ast
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from goalrun.python_source import FUNCTIONS, parsed
from goalrun.storage.snapshots import File, Snapshot

Modules = Mapping[str, Sequence[str]]  # each one's functions, by path

_OPENING = """\
#!/usr/bin/env python3
import sys as _sys; _sys.path.append("/goalrun")
__import__("_goalrun_worker.stand_ins").stand_ins.become(globals(), {path!a}, {functions!a})
"""
# Tools load these unasked.
_HOOKS = ("conftest.py", "sitecustomize.py", "usercustomize.py")


def modules_of(baseline: Snapshot) -> dict[str, list[str]]:
    """Only the baseline's get stand-ins. A new json.py would otherwise be the scorer's json."""
    return {
        path: [it.name for it in getattr(parsed(text), "body", ()) if isinstance(it, FUNCTIONS)]
        for path, text in baseline.texts.items()
        if path.endswith(".py") and PurePosixPath(path).name not in _HOOKS
    }


def stand_ins(solution: Snapshot, modules: Modules | None) -> Snapshot:
    modules = modules_of(solution) if modules is None else modules
    present = ((path, solution.files[path]) for path in modules if path in solution.files)
    return Snapshot({path: _stand_in(path, file, tuple(modules[path])) for path, file in present})


@lru_cache(maxsize=20_000)
def _stand_in(path: str, file: File, functions: tuple[str, ...]) -> File:
    public = [it for it in functions if not it.startswith("__")]
    text = _OPENING.format(path=path, functions=public) + _never_run(file.text or "")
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
