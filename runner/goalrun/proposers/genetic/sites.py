"""The expressions that may be edited: what a marked statement returns, assigns or tests."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from goalrun.proposers.genetic.trees import edit_points, is_number, names_in, size_of, tidied
from goalrun.python_source import FUNCTIONS, line_span, nodes_of, parsed_in_place
from goalrun.regions import START, UnpairedMarkerError, regions_of
from goalrun.storage.snapshots import Snapshot

_LARGEST_TERM = 5
_LARGEST_SITE = 240  # nodes; deeper trees would overflow the stack


class _Scope:
    """What one function gives its expressions to build with."""

    def __init__(self, function: ast.FunctionDef | ast.AsyncFunctionDef | None) -> None:
        self._nodes = nodes_of(function) if function else []
        given = function.args if function else ast.arguments([], [], None, [], [], None, [])
        arguments = (it.arg for it in (*given.posonlyargs, *given.args, *given.kwonlyargs))
        self._bound = [(0, name) for name in arguments if name not in ("self", "cls")]
        for node in self._nodes:
            if isinstance(node, ast.Assign | ast.For):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                parts = [part for target in targets for part in getattr(target, "elts", [target])]
                self._bound += [(node.lineno, it.id) for it in parts if isinstance(it, ast.Name)]
        self._first_bound = {name: line for line, name in sorted(self._bound, reverse=True)}

    def variables_at(self, line: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for bound, name in self._bound if bound < line))

    def known_among(self, names: Iterable[str], line: int) -> list[str]:
        return [it for it in names if self._first_bound.get(it, line) < line]

    @cached_property
    def terms(self) -> list[tuple[ast.expr, frozenset[str]]]:
        distinct = {ast.unparse(it): it for it in _small_terms(self._nodes)}
        return [(it, names_in(it)) for it in distinct.values()]


@dataclass(frozen=True)
class Site:
    """A long function has many, so each works out what it knows only when it is chosen."""

    path: str
    expression: ast.expr
    line: int  # its statement's
    scope: _Scope
    numpy: str | None  # its name there, if it is imported
    math: str | None

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Those that have a value there."""
        return self.scope.variables_at(self.line)

    def terms_of(self, names: Iterable[str]) -> list[ast.expr]:
        """Small sums that the function already makes of those, if they have a value there."""
        known = set(self.variables).intersection(names)
        return [it for it, uses in self.scope.terms if uses <= known]

    @cached_property
    def points(self) -> list[ast.expr]:
        return edit_points(self.expression, self.variables)

    def written(self, solution: Snapshot, new: ast.expr) -> Snapshot:
        """Changes that expression's characters and no others, so comments and layout survive."""
        old = self.expression
        assert old.end_lineno
        lines = solution.texts[self.path].encode().split(b"\n")  # columns count UTF-8 bytes
        before = b"\n".join([*lines[: old.lineno - 1], lines[old.lineno - 1][: old.col_offset]])
        after = b"\n".join(
            [lines[old.end_lineno - 1][old.end_col_offset :], *lines[old.end_lineno :]]
        )
        return solution.with_text(self.path, before.decode() + ast.unparse(new) + after.decode())


def sites_of(solution: Snapshot) -> list[Site]:
    python = ((path, text) for path, text in solution.texts.items() if path.endswith(".py"))
    return [site for path, text in python if START in text for site in _sites(path, text)]


def tidy(solution: Snapshot) -> Snapshot:
    # From the end, so that the places of the others stay true.
    for site in sorted(
        sites_of(solution), key=lambda it: (-it.expression.lineno, -it.expression.col_offset)
    ):
        if size_of(new := tidied(site.expression)) < size_of(site.expression):
            solution = site.written(solution, new)
    return solution


@lru_cache(maxsize=256)
def _sites(path: str, text: str) -> list[Site]:
    try:
        regions = regions_of(text)
    except UnpairedMarkerError:
        return []
    if not regions or not (module := parsed_in_place(text)):
        return []
    imports = [it for node in module.body if isinstance(node, ast.Import) for it in node.names]
    modules = {it.name: it.asname or it.name for it in imports}
    numpy, math = modules.get("numpy"), modules.get("math")
    marked = {line for it in regions for line in range(it.start, it.stop)}
    scopes, outside, sites = dict[ast.AST, _Scope](), _Scope(None), []
    for statement in nodes_of(module):  # the outer come first
        if isinstance(statement, FUNCTIONS):
            scopes |= dict.fromkeys(nodes_of(statement), _Scope(statement))
        elif isinstance(statement, ast.stmt) and (expression := _expression_of(statement)):
            span, scope, line = (
                line_span(statement),
                scopes.get(statement, outside),
                statement.lineno,
            )
            if (
                marked.issuperset(range(span.start, span.stop))
                and size_of(expression) <= _LARGEST_SITE
                and edit_points(expression, scope.known_among(names_in(expression), line))
            ):
                sites.append(Site(path, expression, line, scope, numpy, math))
    return sites


def _expression_of(statement: ast.stmt) -> ast.expr | None:
    if isinstance(statement, ast.Return | ast.Assign | ast.AugAssign | ast.AnnAssign):
        return statement.value
    return statement.test if isinstance(statement, ast.If) else None


def _small_terms(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        if not isinstance(node, ast.BinOp | ast.Subscript) or size_of(node) > _LARGEST_TERM:
            continue
        if isinstance(node, ast.Subscript) or not any(map(is_number, nodes_of(node))):
            yield node
