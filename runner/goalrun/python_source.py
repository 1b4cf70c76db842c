"""Parsing Python that anyone may have written. Nothing here runs it."""

import ast
import threading
import warnings
from functools import lru_cache

MAX_SOURCE = 1_000_000  # characters; a tree takes hundreds of bytes for each
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_ONE_AT_A_TIME = threading.Lock()  # neither the parser nor the warning filters are thread-safe
_cached_characters = 0


@lru_cache(maxsize=64)
def parse(text: str) -> ast.Module:
    """Raises SyntaxError, whatever is wrong. The tree is shared, so it must not be changed."""
    if len(text) > MAX_SOURCE:
        raise SyntaxError(f"it is over the limit of {MAX_SOURCE:,} characters")
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            _make_room(len(text))
            return ast.parse(text)
    except (ValueError, RecursionError, MemoryError):
        raise SyntaxError("it is too deeply nested, or holds a null character") from None


def _make_room(characters: int) -> None:
    """The caches count trees, and a few hundred large ones would take gigabytes."""
    global _cached_characters
    _cached_characters += characters
    if _cached_characters > max(MAX_SOURCE // 2, 3 * characters):  # or a file and its parent
        _cached_characters = characters
        for cached in (parse, nodes_of, docstrings):
            cached.cache_clear()


def parsed(text: str) -> ast.Module | None:
    try:
        return parse(text)
    except SyntaxError:
        return None


def parsed_in_place(text: str) -> ast.Module | None:
    """For editing by line number. Python also ends a line at a lone CR, and nothing else here does."""
    return None if "\r" in text else parsed(text)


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
