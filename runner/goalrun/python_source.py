"""Parsing Python that anyone may have written. Nothing here runs it."""

import ast
import warnings

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def parse(text: str) -> ast.Module:
    """Raises SyntaxError, whatever is wrong."""
    try:
        with warnings.catch_warnings(action="ignore"):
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


def docstrings(module: ast.Module) -> set[ast.expr]:
    """Every string that stands alone as a statement."""
    return {
        node.value
        for node in ast.walk(module)
        if isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    }
