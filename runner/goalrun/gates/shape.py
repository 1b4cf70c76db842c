"""A solution's structure, apart from its numbers, names, comments and layout."""

import ast
import re
from functools import lru_cache

from goalrun.gates.base import Candidate
from goalrun.genome import COMMENT
from goalrun.python_source import docstrings, nodes_of, parsed
from goalrun.storage.snapshots import Snapshot

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?|\b(?:true|false)\b", re.IGNORECASE)


def structural_change(candidate: Candidate) -> str | None:
    """The stall rule's gate."""
    parent = candidate.parent
    if parent and _outline(candidate.changed) == _outline(parent.without(candidate.solution)):
        return "the last cycle stalled, so a change of constants alone is not scored; change the design"
    return None


def _outline(solution: Snapshot) -> dict[str, object]:
    return {
        path: file.checksum if file.text is None else _skeleton(file.text, path.endswith(".py"))
        for path, file in solution.files.items()
    }


@lru_cache(maxsize=256)
def _skeleton(text: str, is_python: bool) -> object:
    if not is_python or not (module := parsed(text)):
        return _NUMBER.sub("0", COMMENT.sub("", text)).split()
    assigned = [
        node.arg if isinstance(node, ast.arg) else node.id
        for node in nodes_of(module)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    ]
    numbered = {name: index for index, name in enumerate(dict.fromkeys(assigned))}
    skipped = docstrings(module)
    outline: list[object] = []
    pending: list[object] = [module]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += ["]", *(it for it in part if getattr(it, "value", None) not in skipped), "["]
        elif isinstance(part, ast.expr) and _is_plain_number(part):
            outline.append("number")
        elif isinstance(part, ast.Name | ast.arg):
            name = part.arg if isinstance(part, ast.arg) else part.id
            outline.append(numbered.get(name, name))
        elif isinstance(part, ast.AST):
            outline.append(type(part))
            pending += [value for _, value in ast.iter_fields(part)]
        else:
            outline.append(_NUMBER.sub("0", part) if isinstance(part, str) else part)
    return outline


def _is_plain_number(node: ast.expr) -> bool:
    """Also -1 and 2 * 3, which are constants in another spelling."""
    pending = [node]
    while pending:
        match pending.pop():
            case ast.UnaryOp(operand=operand):
                pending.append(operand)
            case ast.BinOp(left=left, right=right):
                pending += [left, right]
            case ast.Constant(value=int() | float() | complex()):
                pass
            case _:
                return False
    return True
