"""The model-free proposer: random edits to the syntax trees of the marked functions."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from random import Random

from goalrun.gates.base import Candidate
from goalrun.gates.shape import structural_change
from goalrun.proposers import expressions
from goalrun.proposers.base import NoProposal, Plan, Proposal
from goalrun.proposers.expressions import OPERATORS, Scope, edit_points, size_of
from goalrun.python_source import FUNCTIONS, line_span, parsed
from goalrun.regions import UnpairedMarkerError, regions_of
from goalrun.storage.snapshots import Snapshot
from goalrun.text import one_line

DEFAULT_BATCH = 40
_ATTEMPTS = 200
_LARGEST_GROWN = 90  # nodes; past this an expression may only shrink
_LARGEST_TERM = 7


@dataclass(frozen=True)
class _Site:
    """An expression that a marked statement returns, assigns or tests."""

    expression: ast.expr
    variables: tuple[str, ...]
    terms: tuple[ast.expr, ...]
    numpy: str | None


@dataclass(frozen=True)
class MutationProposer:
    batch: int = DEFAULT_BATCH
    tuning: bool = True  # whether a trial may change constants alone

    name = "model-free mutation"
    sandboxed = True

    def propose(self, plan: Plan) -> Proposal | NoProposal:
        sites = list(_sites_of(plan.parent))
        for attempt in range(_ATTEMPTS if sites else 0):
            # A small expression soon runs out of ways to be simpler.
            tidying = plan.orders.clean_up and attempt < _ATTEMPTS // 4
            path, site = plan.random.choice(sites)
            if edit := _mutate(site, plan.random, tidying):
                expression, hypothesis = edit
                text = _spliced(plan.parent.texts[path], site.expression, expression)
                solution = plan.parent.with_text(path, text)
                is_banned = (plan.orders.structural or not self.tuning) and structural_change(
                    Candidate(solution, plan.parent)
                )
                if not is_banned and not plan.was_tried(solution):
                    return Proposal(solution, hypothesis)
        return NoProposal("no untried mutation was found")


def can_mutate(solution: Snapshot) -> bool:
    return any(_sites_of(solution))


def _mutate(site: _Site, random: Random, tidying: bool) -> tuple[ast.expr, str] | None:
    (operator,) = random.choices(list(OPERATORS), [weight for _, weight in OPERATORS.values()])
    operator = expressions.simplify if tidying else operator
    points = edit_points(site.expression, site.variables)
    if operator is expressions.add_term and random.random() < 0.8:
        points = points[:1]  # at the top, a new term leaves the rest working as it did
    scope = Scope(site.variables, site.terms, site.numpy, random)
    for old in random.sample(points, len(points)):
        if new := operator(old, scope):
            whole = expressions.replaced(site.expression, old, new)
            before, after = ast.unparse(old), ast.unparse(new)
            if before == after or size_of(whole) > max(_LARGEST_GROWN, size_of(site.expression)):
                return None
            added = after.removeprefix(before).strip() if after.startswith(f"{before} ") else None
            change = added or f"{one_line(before, 60)} → {one_line(after, 120)}"
            return whole, f"{OPERATORS[operator][0]}: {change}"
    return None


def _spliced(text: str, old: ast.expr, new: ast.expr) -> str:
    """Changes that expression's characters and no others, so comments and layout survive."""
    assert old.end_lineno
    lines = text.encode().split(b"\n")  # the parser counts columns in UTF-8 bytes
    before = [*lines[: old.lineno - 1], lines[old.lineno - 1][: old.col_offset]]
    after = [lines[old.end_lineno - 1][old.end_col_offset :], *lines[old.end_lineno :]]
    return b"\n".join(before).decode() + ast.unparse(new) + b"\n".join(after).decode()


def _sites_of(solution: Snapshot) -> Iterator[tuple[str, _Site]]:
    for path, text in solution.texts.items():
        if path.endswith(".py"):
            yield from ((path, site) for site in _sites(text))


@lru_cache(maxsize=64)
def _sites(text: str) -> list[_Site]:
    try:
        regions = regions_of(text)
    except UnpairedMarkerError:
        return []
    if not regions or not (module := parsed(text)):
        return []
    imports = [it for node in module.body if isinstance(node, ast.Import) for it in node.names]
    numpy = next((it.asname or it.name for it in imports if it.name == "numpy"), None)
    functions = [node for node in ast.walk(module) if isinstance(node, FUNCTIONS)]
    sites = []
    for statement in ast.walk(module):
        if isinstance(statement, ast.stmt) and (expression := _expression_of(statement)):
            span = line_span(statement)
            if any(it.start <= span.start and span.stop <= it.stop for it in regions):
                around = [
                    it for it in functions if it.lineno <= span.start + 1 <= line_span(it).stop
                ]
                variables, terms = _known_at(statement, around[-1]) if around else ((), ())
                if edit_points(expression, variables):
                    sites.append(_Site(expression, variables, terms, numpy))
    return sites


def _expression_of(statement: ast.stmt) -> ast.expr | None:
    if isinstance(statement, ast.Return | ast.Assign | ast.AugAssign | ast.AnnAssign):
        return statement.value
    return statement.test if isinstance(statement, ast.If) else None


def _known_at(
    statement: ast.stmt, function: ast.FunctionDef | ast.AsyncFunctionDef
) -> tuple[tuple[str, ...], tuple[ast.expr, ...]]:
    """The variables that have a value there, and the small sums already made from them."""
    arguments = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
    names = [argument.arg for argument in arguments if argument.arg not in ("self", "cls")]
    nodes = list(ast.walk(function))
    for node in nodes:
        if isinstance(node, ast.Assign | ast.For) and node.lineno < statement.lineno:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for target in targets for part in getattr(target, "elts", [target])]
            names += [part.id for part in parts if isinstance(part, ast.Name)]
    terms = {
        ast.dump(node): node
        for node in nodes
        if isinstance(node, ast.BinOp | ast.Subscript)
        and size_of(node) <= _LARGEST_TERM
        and (used := {it.id for it in ast.walk(node) if isinstance(it, ast.Name)})
        and used <= set(names)
        and not (isinstance(node, ast.BinOp) and any(map(expressions.is_number, ast.walk(node))))
    }
    return tuple(dict.fromkeys(names)), tuple(terms.values())
