"""Small models send just a function. It takes its namesake's place, with what it needs."""

import ast
from collections import Counter, defaultdict
from collections.abc import Hashable

from goalrun.proposers.replies import UnusableReplyError
from goalrun.python_source import FUNCTIONS, docstrings, line_span, nodes_of

WHOLE_FILE = "Send the whole file with its EVOLVE-BLOCK markers."


def share_a_name(given: ast.Module, present: ast.Module) -> bool:
    return bool(_defined(given).keys() & _defined(present).keys())


def is_whole_file(given: ast.Module, present: ast.Module) -> bool:
    """It needs nothing more from the old one, and all that it leaves out was there to serve the rest."""
    if (_bound_in(present) - _bound_in(given)) & (_used_in(given) | {"*"}):
        return False
    unreached, pending = _defined(present), list(_defined(given))
    for name in pending:
        if definition := unreached.pop(name, None):
            pending += _needed_by(definition)
    return all(
        _name_of(it) and _name_of(it) not in unreached
        for it in present.body
        if not (
            isinstance(it, ast.Import | ast.ImportFrom)
            or getattr(it, "value", 0) in docstrings(present)
        )
    )


def _bound_in(module: ast.Module) -> set[Hashable]:
    imports = (it for it in module.body if isinstance(it, ast.Import | ast.ImportFrom))
    aliases = (it for statement in imports for it in statement.names)
    return {*_defined(module), *(it.asname or it.name.partition(".")[0] for it in aliases)}


def _used_in(root: ast.AST) -> set[Hashable]:
    return {it.id for it in nodes_of(root) if isinstance(it, ast.Name)}


def _needed_by(definition: ast.stmt) -> set[Hashable]:
    """The names that it uses and does not bind itself."""
    nodes = nodes_of(definition)
    stored = (it.id for it in nodes if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store))
    return _used_in(definition) - {*stored, *(it.arg for it in nodes if isinstance(it, ast.arg))}


def with_definitions(
    lines: list[str], present: ast.Module, new: list[str], given: ast.Module
) -> str:
    unchanged, existing = set(map(_spelling, present.body)), _defined(present)
    changed = [node for node in given.body if _spelling(node) not in unchanged]
    names = set(map(_name_of, changed)) & existing.keys()
    texts: dict[ast.stmt | None, list[str]] = defaultdict(list)  # None for what is added
    crowded, is_changed = _sharing_a_line(present) | _sharing_a_line(given), set(changed)
    for node in given.body:
        name = _name_of(node)
        if name in names:  # a name that is bound twice brings both statements
            if node in crowded or existing[name] in crowded:
                raise UnusableReplyError(WHOLE_FILE)
            texts[existing[name]] += new[line_span(node)]
        elif node in is_changed and not _is_demonstration(node):
            if node in crowded or not (name or isinstance(node, ast.Import | ast.ImportFrom)):
                raise UnusableReplyError(WHOLE_FILE)
            texts[None] += [*new[line_span(node)], ""]
    merged: list[str] = []
    at = 0
    for node in filter(texts.__contains__, present.body):
        merged += [*lines[at : line_span(node).start], *texts.pop(None, ()), *texts[node]]
        at = line_span(node).stop
    return "\n".join(merged + lines[at:])


def _defined(module: ast.Module) -> dict[Hashable, ast.stmt]:
    return {name: node for node in module.body if (name := _name_of(node))}


def _name_of(node: ast.stmt) -> Hashable:
    if isinstance(node, ast.Assign):
        return getattr(node.targets[0], "id", None) or _spelling(node.targets[0])
    return node.name if isinstance(node, (*FUNCTIONS, ast.ClassDef)) else None


def _spelling(root: ast.AST) -> Hashable:
    """As `ast.dump`, which overflows the stack on a long sum and refuses a long number."""
    parts: list[object] = [root]
    spelt: list[str] = []
    for part in parts:
        if isinstance(part, ast.AST):
            spelt.append(type(part).__name__)
            parts += [value for _, value in ast.iter_fields(part)]
        elif isinstance(part, list):
            spelt.append(f"[{len(part)}]")
            parts += part
        else:
            spelt.append(hex(part) if type(part) is int else repr(part))
    return tuple(spelt)


def _sharing_a_line(module: ast.Module) -> set[ast.stmt]:
    """Statements are moved by whole lines, which would take a neighbour after `;` along."""
    ends = {node: {node.lineno, node.end_lineno} for node in module.body}
    count = Counter(line for lines in ends.values() for line in lines)
    return {node for node, lines in ends.items() if any(count[it] > 1 for it in lines)}


def _is_demonstration(node: ast.stmt) -> bool:
    match node:
        case ast.Assert() | ast.Expr(ast.Constant(str()) | ast.Call(ast.Name("print"))):
            return True
    return False
