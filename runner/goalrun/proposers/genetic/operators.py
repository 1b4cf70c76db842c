"""Edits to one node of an expression. Each gives its replacement, or None if it does not apply."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass

from goalrun.proposers.genetic.parts import FEW_VARIABLES, Parts, rounded
from goalrun.proposers.genetic.trees import (
    build,
    is_number,
    names_in,
    number,
    summands,
    text_of,
)
from goalrun.tuning.constants import factors_of

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_FREE_POWERS = 0.7  # how often a new part has powers for the tuner
TINY = "1e-06"  # a new part starts too small to matter, and the tuner grows it


def add_term(node: ast.expr, parts: Parts) -> ast.expr | None:
    weight = number(rounded(10 ** parts.random.uniform(-0.5, 3)))
    return build(f"{{}} {parts.random.choice('+-')} {{}} * {{}}", node, weight, parts.feature())


def multiply(node: ast.expr, parts: Parts) -> ast.expr | None:
    x, y, angle = parts.variable(), parts.variable(), parts.angle()
    operator = parts.random.choice("*/")
    return parts.one_of(
        {
            (f"{{}} {operator} {{}}", node, x): 3,
            (f"{{}} {operator} ({{}} + 1.0 * {{}})", node, x, y): 1,
            (f"{{}} {operator} ({{}} - 1.0 * {{}})", node, x, y): 1,
            ("{} * @sin({})", node, angle): 1,
            ("{} * @cos({})", node, angle): 1,
            ("{} * @log({})", node, parts.monomial(False)): 1,
        }
    )


def restrict(node: ast.expr, parts: Parts) -> ast.expr | None:
    return build("{} * {}", node, parts.condition()) if isinstance(node, ast.Compare) else None


def nudge_constant(node: ast.expr, parts: Parts) -> ast.expr | None:
    if not is_number(node) or not abs(value := ast.literal_eval(node)) < 1e100:
        return None
    moved = (value or 1) * math.exp(parts.random.gauss(0, parts.random.choice([0.1, 0.3, 1])))
    if isinstance(value, float):
        return number(rounded(moved, 3))
    return number(round(moved) if round(moved) != value else value + 1)


def swap_operator(node: ast.expr, parts: Parts) -> ast.expr | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, _ARITHMETIC):
        return ast.BinOp(node.left, parts.random.choice(_ARITHMETIC)(), node.right)
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERINGS):
        ordering = parts.random.choice(_ORDERINGS)()
        return ast.Compare(node.left, [ordering, *node.ops[1:]], node.comparators)
    return None


def swap_term(node: ast.expr, parts: Parts) -> ast.expr | None:
    if is_number(node):
        return parts.one_of(
            {("{}", parts.term()): 1, ("{} * {}", parts.constant(), parts.term()): 1}
        )
    return parts.term() if isinstance(node, ast.Name) else None


def transform(node: ast.expr, parts: Parts) -> ast.expr | None:
    if isinstance(node, ast.Compare):
        return None
    if is_number(node):
        return number(-ast.literal_eval(node))
    if parts.random.random() < 0.5:
        return parts.one_of(
            {(it, node): 1 for it in ("abs({})", "{} ** 2", "abs({}) ** 0.5", "-{}", "1 / {}")}
        )
    forms = ("{} * {}", "{} - {}", "abs({} - {})", parts.extreme() + "({}, {})")
    return build(parts.random.choice(forms), node, parts.constant())


def simplify(node: ast.expr, parts: Parts) -> ast.expr | None:
    if isinstance(node, ast.BinOp):
        return parts.random.choice([node.left, node.left, node.right])
    if isinstance(node, ast.Call) and node.args:
        return node.args[0]
    return node.operand if isinstance(node, ast.UnaryOp) and not is_number(node) else None


def graft(node: ast.expr, parts: Parts) -> ast.expr | None:
    """A summand or factor that only the mate has, or any part of the mate in this node's place."""
    if not (mate := parts.mate):
        return None
    own, site = text_of(node), parts.site
    known = {
        *site.variables,
        *names_in(site.expression),
        site.numpy,
        site.math,
        "abs",
        "min",
        "max",
    }
    whole = [("{} + {}" if sign > 0 else "{} - {}", it) for sign, it in summands(mate.expression)]
    whole = whole if len(whole) > 1 else [("{} * {}", it) for it in factors_of(mate.expression)]
    lacking = [it for it in whole if text_of(it[1]) not in own and names_in(it[1]) <= known]
    if node is site.expression and lacking:
        template, part = parts.random.choice(lacking)
        return build(template, node, part)
    alike = [it for it in mate.points if type(it) is type(node) and names_in(it) <= known]
    return parts.random.choice(alike) if alike else None


def grow_powers(node: ast.expr, parts: Parts) -> ast.expr | None:
    powered = {
        ast.unparse(it.left)
        for it in factors_of(node)
        if isinstance(it, ast.BinOp) and isinstance(it.op, ast.Pow)
    }
    names = [it for it in parts.site.variables if it not in powered]
    if not names or node is not parts.site.expression:
        return None
    chosen = names if len(names) <= FEW_VARIABLES else [parts.random.choice(names)]
    scale = "" if any(map(is_number, factors_of(node))) else "1.0 * "
    return build(scale + "{}" + "".join(f" * {name} ** {TINY}" for name in chosen), node)


def grow_factor(node: ast.expr, parts: Parts) -> ast.expr | None:
    term = parts.monomial(parts.random.random() < _FREE_POWERS)
    power = number(parts.random.choice([-1.0, -0.5, 0.5, 1.0]))
    wave = parts.random.choice(["sin", "cos"])
    return parts.one_of(
        {
            (f"{{}} * (1 + {TINY} * {{}}) ** {{}}", node, term, power): 5,
            (f"{{}} * @exp({TINY} * {{}})", node, term): 2,
            (f"{{}} * (1 + {TINY} * @{wave}({{}}))", node, parts.angle()): 1.5,
        }
    )


def grow_term(node: ast.expr, parts: Parts) -> ast.expr | None:
    if is_number(node):
        return None
    term, wave = (
        parts.monomial(parts.random.random() < _FREE_POWERS),
        parts.random.choice(["sin", "cos"]),
    )
    return parts.one_of(
        {
            (f"{{}} + {TINY}", node): 1,
            (f"{{}} + {TINY} * {{}}", node, parts.variable()): 2,
            (f"{{}} + {TINY} * {{}}", node, term): 3,
            (f"{{}} + {TINY} * @{wave}({{}})", node, parts.angle()): 0.5,
            (f"{{}} + {TINY} * {{}} * @{wave}({{}})", node, term, parts.angle()): 0.5,
        }
    )


@dataclass(frozen=True)
class Operator:
    name: str
    edit: Callable[[ast.expr, Parts], ast.expr | None]
    rough: float  # its weight where the score moves in steps
    smooth: float
    at_top: float = 0  # how often it takes the whole expression, which leaves the rest working
    fine: bool = False


SIMPLIFY = Operator("Simplify", simplify, 1.5, 1.5)
POWERS = Operator("Grow powers", grow_powers, 0, 2, at_top=1, fine=True)
GRAFT = Operator("Graft from another trial", graft, 0, 0, at_top=0.7)
OPERATORS = (
    Operator("Add a term", add_term, 6, 0.5, at_top=0.9),
    Operator("Multiply", multiply, 0.2, 1.5, at_top=0.8),
    Operator("Restrict a condition", restrict, 1.5, 0),
    Operator("Move a constant", nudge_constant, 4, 0.2),
    Operator("Transform a term", transform, 1, 0.7, at_top=0.3),
    Operator("Swap an operator", swap_operator, 0.5, 0.3),
    Operator("Swap a term", swap_term, 0.7, 0.3),
    POWERS,
    Operator("Grow a factor", grow_factor, 0, 8, at_top=0.9, fine=True),
    Operator("Grow a term", grow_term, 0, 5, at_top=0.4, fine=True),
    SIMPLIFY,
)
