"""Parsing Python that anyone may have written. Nothing here runs it."""

import ast
import threading
import warnings
from functools import lru_cache

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_ONE_AT_A_TIME = threading.Lock()  # neither the parser nor the warning filters are thread-safe


@lru_cache(maxsize=64)
def parse(text: str) -> ast.Module:
    """Raises SyntaxError, whatever is wrong. The tree is shared, so it must not be changed."""
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (ValueError, RecursionError, MemoryError):
        raise SyntaxError("it is too deeply nested, or holds a null character") from None


def parsed(text: str) -> ast.Module | None:
    try:
        return parse(text)
    except SyntaxError:
        return None


def line_span(statement: ast.stmt) -> slice:
    """Its lines as indexes, with any decorators."""
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return slice(first - 1, statement.end_lineno)


@lru_cache(maxsize=256)
def nodes_of(root: ast.AST) -> list[ast.AST]:
    """As `ast.walk` without operators and contexts, in a third of the time. Each trial needs it."""
    nodes = [root]
    for node in nodes:
        for name in node._fields:
            if name not in ("ctx", "op", "ops"):
                member = getattr(node, name, None)
                if isinstance(member, ast.AST):
                    nodes.append(member)
                elif type(member) is list:
                    nodes += [it for it in member if isinstance(it, ast.AST)]
    return nodes


@lru_cache(maxsize=64)
def docstrings(module: ast.Module) -> set[ast.expr]:
    """Every string that stands alone as a statement."""
    return {
        node.value
        for node in nodes_of(module)
        if isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    }
