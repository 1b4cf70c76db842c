"""A solution's structure, apart from its numbers, names, comments and layout."""

import ast
import hashlib
import re

from goalrun.file_cache import per_file
from goalrun.gates.base import Candidate
from goalrun.genome import COMMENT
from goalrun.python_source import docstrings, nodes_of, parsed
from goalrun.storage.snapshots import File, Snapshot

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?|\b(?:true|false)\b", re.IGNORECASE)


def structural_change(candidate: Candidate) -> str | None:
    """The stall rule's gate."""
    parent = candidate.parent
    if parent and _outline(candidate.changed) == _outline(parent.without(candidate.solution)):
        return "the last cycle stalled, so a change of constants alone is not scored; change the design"
    return None


def _outline(solution: Snapshot) -> dict[str, str]:
    return {path: _digest(path, file) for path, file in solution.files.items()}


@per_file
def _digest(path: str, file: File) -> str:
    if file.text is None:
        return file.checksum
    return hashlib.sha256(ascii(_skeleton(file.text, path.endswith(".py"))).encode()).hexdigest()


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
    skipped, numbers = docstrings(module), _plain_numbers(module)
    outline: list[object] = []
    pending: list[object] = [module]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += ["]", *(it for it in part if getattr(it, "value", None) not in skipped), "["]
        elif isinstance(part, ast.expr) and part in numbers:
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


def _plain_numbers(module: ast.Module) -> set[ast.AST]:
    """Also -1 and 2 * 3, which are constants in another spelling."""
    numbers: set[ast.AST] = set()
    for node in reversed(nodes_of(module)):  # parts before the whole
        match node:
            case ast.Constant(value=int() | float() | complex()):
                numbers.add(node)
            case ast.UnaryOp(operand=operand) if operand in numbers:
                numbers.add(node)
            case ast.BinOp(left=left, right=right) if left in numbers and right in numbers:
                numbers.add(node)
    return numbers
