"""Expression trees. They are shared between trials, so an edit copies what it changes."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from goalrun.python_source import nodes_of


def is_number(node: ast.AST) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) else node
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def number(value: float) -> ast.expr:
    return ast.UnaryOp(ast.USub(), ast.Constant(-value)) if value < 0 else ast.Constant(value + 0)


@lru_cache(maxsize=1024)
def size_of(node: ast.AST) -> int:
    return sum(isinstance(part, ast.expr) for part in nodes_of(node))


@lru_cache(maxsize=1024)
def names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(part.id for part in nodes_of(node) if isinstance(part, ast.Name))


@lru_cache(maxsize=1024)
def text_of(node: ast.AST) -> str:
    """For a part of a parent, which many trials ask about."""
    return ast.unparse(node)


def build(template: str, *parts: ast.expr) -> ast.expr:
    """Each {} of the template takes the next part."""
    tree, holes = _template(template, len(parts))
    built: ast.expr = _copied(tree, dict(zip(holes, parts, strict=True)))
    return built


@lru_cache(maxsize=1024)
def _template(template: str, count: int) -> tuple[ast.expr, list[ast.AST]]:
    names = [f"_hole_{index}" for index in range(count)]
    tree = ast.parse(template.format(*names), mode="eval").body
    by_name = {it.id: it for it in nodes_of(tree) if isinstance(it, ast.Name)}
    return tree, [by_name[name] for name in names]


def edit_points(node: ast.expr, variables: Sequence[str]) -> list[ast.expr]:
    """The parts that stand for a value: not a function's name, an index or a format string."""
    if is_number(node):
        return [node]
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
    is_value = isinstance(
        node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.Call | ast.Subscript | ast.IfExp
    )
    return [node] * is_value + [it for part in inner for it in edit_points(part, variables)]


def summands(node: ast.expr, sign: int = 1) -> Iterator[tuple[int, ast.expr]]:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            yield from summands(left, sign)
            yield sign if isinstance(operator, ast.Add) else -sign, right
        case _:
            yield sign, node


def replaced(root: ast.expr, old: ast.expr, new: ast.expr) -> ast.expr:
    whole: ast.expr = _copied(root, {old: new})
    return whole


def _copied(part: Any, swaps: Mapping[ast.AST, ast.expr]) -> Any:
    if type(part) is list:
        return [_copied(it, swaps) for it in part]
    if not isinstance(part, ast.AST) or not part._fields:
        return part
    return swaps.get(part) or type(part)(
        *(_copied(getattr(part, it, None), swaps) for it in part._fields)
    )


def tidied(node: ast.expr) -> ast.expr:
    """Without the parts that a constant of 0 or 1 has made idle."""
    match node:
        case ast.BinOp(left, operator, right):
            return _tidied_pair(tidied(left), operator, tidied(right))
        case ast.Call(ast.Attribute(attr="exp" | "cos"), [only]) if _value(tidied(only)) == 0:
            return number(1)
        case ast.Call(function, arguments, keywords):
            return ast.Call(function, list(map(tidied, arguments)), keywords)
    return node


def _value(node: ast.expr) -> float | None:
    return ast.literal_eval(node) if is_number(node) else None


def _tidied_pair(left: ast.expr, operator: ast.operator, right: ast.expr) -> ast.expr:
    match _value(left), operator, _value(right):
        case (_, ast.Pow(), 0) | (1, ast.Pow(), _):
            return number(1)
        case (0, ast.Mult() | ast.Div(), _) | (_, ast.Mult(), 0):
            return number(0)
        case (_, ast.Mult() | ast.Div() | ast.Pow(), 1) | (_, ast.Add() | ast.Sub(), 0):
            return left
        case (1, ast.Mult(), _) | (0, ast.Add(), _):
            return right
    return ast.BinOp(left, operator, right)
