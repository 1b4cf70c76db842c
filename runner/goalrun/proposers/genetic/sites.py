"""The expressions that may be edited: what a marked statement returns, assigns or tests."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from goalrun.proposers.genetic.trees import edit_points, is_number, names_in, size_of, tidied
from goalrun.python_source import FUNCTIONS, line_span, nodes_of, parsed_in_place
from goalrun.regions import START, UnpairedMarkerError, regions_of
from goalrun.storage.snapshots import Snapshot

_LARGEST_TERM = 5
_LARGEST_SITE = 240  # nodes; deeper trees would overflow the stack


@dataclass(frozen=True)
class Site:
    path: str
    expression: ast.expr
    variables: tuple[str, ...]  # those that have a value there
    terms: tuple[ast.expr, ...]  # small sums that the function already makes of them
    numpy: str | None  # its name there, if it is imported
    math: str | None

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
    functions = [node for node in nodes_of(module) if isinstance(node, FUNCTIONS)]
    sites = []
    for statement in nodes_of(module):
        if isinstance(statement, ast.stmt) and (expression := _expression_of(statement)):
            span = line_span(statement)
            if any(it.start <= span.start and span.stop <= it.stop for it in regions):
                around = [
                    it for it in functions if it.lineno <= span.start + 1 <= line_span(it).stop
                ]
                variables, terms = _known_at(statement, around[-1]) if around else ((), ())
                if size_of(expression) <= _LARGEST_SITE and edit_points(expression, variables):
                    sites.append(
                        Site(
                            path,
                            expression,
                            variables,
                            terms,
                            modules.get("numpy"),
                            modules.get("math"),
                        )
                    )
    return sites


def _expression_of(statement: ast.stmt) -> ast.expr | None:
    if isinstance(statement, ast.Return | ast.Assign | ast.AugAssign | ast.AnnAssign):
        return statement.value
    return statement.test if isinstance(statement, ast.If) else None


def _known_at(
    statement: ast.stmt, function: ast.FunctionDef | ast.AsyncFunctionDef
) -> tuple[tuple[str, ...], tuple[ast.expr, ...]]:
    arguments = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
    names = [argument.arg for argument in arguments if argument.arg not in ("self", "cls")]
    nodes = nodes_of(function)
    for node in nodes:
        if isinstance(node, ast.Assign | ast.For) and node.lineno < statement.lineno:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for target in targets for part in getattr(target, "elts", [target])]
            names += [part.id for part in parts if isinstance(part, ast.Name)]
    known = set(names)
    return tuple(dict.fromkeys(names)), tuple(it for it, uses in _terms(function) if uses <= known)


@lru_cache(maxsize=8)
def _terms(function: ast.AST) -> list[tuple[ast.expr, frozenset[str]]]:
    distinct = {ast.unparse(it): it for it in _small_terms(nodes_of(function))}
    return [(it, names_in(it)) for it in distinct.values()]


def _small_terms(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        if not isinstance(node, ast.BinOp | ast.Subscript) or size_of(node) > _LARGEST_TERM:
            continue
        if isinstance(node, ast.Subscript) or not any(map(is_number, nodes_of(node))):
            yield node
