"""Random edits to an arithmetic expression. They know arithmetic, and nothing of any task."""

import ast
import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


@dataclass(frozen=True)
class Scope:
    """What an edit may build from."""

    variables: Sequence[str]
    terms: Sequence[ast.expr]  # arithmetic that the function already computes
    numpy: str | None  # its name there, if it is imported
    random: Random

    def constant(self) -> ast.expr:
        return ast.Constant(_rounded(10 ** self.random.gauss(0.5, 0.7)))

    def term(self) -> ast.expr:
        if self.terms and (not self.variables or self.random.random() < 0.7):
            return self.random.choice(self.terms)
        if self.variables:
            return ast.Name(self.random.choice(self.variables))
        return self.constant()

    def extreme(self) -> str:
        name = self.random.choice(["min", "max"])
        return f"{self.numpy}.{name}imum" if self.numpy else name


def is_number(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def size_of(node: ast.AST) -> int:
    return sum(isinstance(part, ast.expr) for part in ast.walk(node))


def _build(template: str, *parts: ast.expr) -> ast.expr:
    """Each {} of the template takes the next part."""
    return ast.parse(template.format(*(f"({ast.unparse(it)})" for it in parts)), mode="eval").body


def _feature(scope: Scope) -> ast.expr:
    term, other, random = scope.term(), scope.term(), scope.random
    low = scope.constant()
    high = ast.Constant(_rounded(ast.literal_eval(low) * 10 ** random.uniform(0.15, 0.8)))
    # Bands are favoured: they change the result in one range and leave the rest as it works now.
    shapes: dict[tuple[Any, ...], float] = {
        ("({} > {}) * ({} < {})", term, low, term, high): 8,
        ("({} > {}) * ({} < {})", term, low, term, other): 1,
        (f"{{}} {random.choice('<>')} {{}}", term, random.choice([high, other])): 1,
        ("{}", term): 0.5,
        ("{} * {}", term, other): 0.5,
        ("{} / (abs({}) + {})", other, term, low): 0.5,
        ("abs({} - {})", term, high): 1,
        (scope.extreme() + "({}, {})", term, high): 0.5,
    }
    ((template, *parts),) = random.choices(list(shapes), list(shapes.values()))
    return _build(template, *parts)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def add_term(node: ast.expr, scope: Scope) -> ast.expr | None:
    weight = ast.Constant(_rounded(10 ** scope.random.uniform(-0.5, 3)))
    return _build(f"{{}} {scope.random.choice('+-')} {{}} * {{}}", node, weight, _feature(scope))


def nudge_constant(node: ast.expr, scope: Scope) -> ast.expr | None:
    if not is_number(node):
        return None
    value, random = ast.literal_eval(node), scope.random
    if not abs(value) < 1e100:
        return None
    moved = (value or 1) * math.exp(random.gauss(0, random.choice([0.15, 0.5, 1])))
    if isinstance(value, float):
        return ast.Constant(float(f"{moved:.3g}"))
    return ast.Constant(round(moved) if round(moved) != value else value + 1)


def swap_operator(node: ast.expr, scope: Scope) -> ast.expr | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, _ARITHMETIC):
        return ast.BinOp(node.left, scope.random.choice(_ARITHMETIC)(), node.right)
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERINGS):
        ordering = scope.random.choice(_ORDERINGS)()
        return ast.Compare(node.left, [ordering, *node.ops[1:]], node.comparators)
    return None


def swap_term(node: ast.expr, scope: Scope) -> ast.expr | None:
    return scope.term() if isinstance(node, ast.Name) or is_number(node) else None


def transform(node: ast.expr, scope: Scope) -> ast.expr | None:
    if isinstance(node, ast.Compare | ast.Constant):
        return None
    if scope.random.random() < 0.4:
        return _build(scope.random.choice(["abs({})", "{} ** 2", "abs({}) ** 0.5", "-{}"]), node)
    forms = ["{} * {}", "{} - {}", "abs({} - {})", scope.extreme() + "({}, {})"]
    return _build(scope.random.choice(forms), node, scope.constant())


def simplify(node: ast.expr, scope: Scope) -> ast.expr | None:
    if isinstance(node, ast.BinOp):
        return scope.random.choice([node.left, node.right])
    if isinstance(node, ast.Call) and node.args:
        return node.args[0]
    return node.operand if isinstance(node, ast.UnaryOp) else None


Operator = Callable[[ast.expr, Scope], ast.expr | None]

OPERATORS: dict[Operator, tuple[str, float]] = {
    add_term: ("Add a term", 6),
    nudge_constant: ("Move a constant", 4),
    transform: ("Transform a term", 1),
    swap_operator: ("Swap an operator", 0.5),
    swap_term: ("Swap a term", 0.5),
    simplify: ("Simplify", 1),
}


def edit_points(node: ast.expr, variables: Sequence[str]) -> list[ast.expr]:
    """The parts that stand for a value: not a function's name, an index or a format string."""
    if isinstance(node, ast.Name):
        return [node] if node.id in variables else []
    inner: list[ast.expr] = []
    match node:
        case ast.BinOp(left, _, right):
            inner = [left, right]
        case ast.UnaryOp(_, operand):
            inner = [operand]
        case ast.Compare(left, _, comparators):
            inner = [left, *comparators]
        case ast.Call(_, args, keywords):
            inner = [*args, *(keyword.value for keyword in keywords)]
        case ast.IfExp(test, body, orelse):
            inner = [test, body, orelse]
        case ast.BoolOp(_, parts) | ast.Tuple(parts) | ast.List(parts):
            inner = list(parts)
        case ast.Dict(_, values):
            inner = list(values)
        case ast.ListComp(element) | ast.GeneratorExp(element):
            inner = [element]
    is_value = is_number(node) or isinstance(
        node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call | ast.Subscript | ast.IfExp
    )
    return [node] * is_value + [it for part in inner for it in edit_points(part, variables)]


def replaced(root: ast.expr, old: ast.expr, new: ast.expr) -> ast.expr:
    return copy.deepcopy(root, {id(old): new})
