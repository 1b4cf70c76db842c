"""The numbers of a solution that may be tuned: those with a decimal point, in any text file.

Whole numbers are left alone, since they are so often an index, a count or a power.
"""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from goalrun.python_source import nodes_of, parsed_in_place
from goalrun.regions import marked_files
from goalrun.storage.snapshots import Snapshot

_DECIMAL = re.compile(r"(?<![\w.])\d+(?:\.\d+(?:[eE][-+]?\d+)?|[eE][-+]?\d+)(?!\w|\.\d)")
_SIGN = re.compile(r"(?<=[\w)\]] )[-+] \Z|(?<![\w)\]])-\Z")
_POWER = re.compile(r"\s*(?:\*\*|\^)")
_REMARK = re.compile(r"\s*(?:#|//)")
_DIGITS = 10

# A scale multiplies a whole result, and a weight a part of it. An exponent is a variable's, and a
# power is a compound's, as in (1 + x) ** 0.5.
Role = Literal["scale", "weight", "power", "exponent", "other"]


@dataclass(frozen=True)
class Constant:
    path: str
    start: int  # of its sign, if it has one
    stop: int
    value: float
    sign: str  # as written: "+ " or "- " in a sum, else "-" or ""
    role: Role
    is_base: bool  # of a power, so a minus sign would need brackets

    def spelt(self, value: float) -> str:
        digits = repr(float(f"{abs(value):.{_DIGITS}g}"))
        if self.sign.endswith(" "):
            return f"{'-' if value < 0 else '+'} {digits}"
        return digits if value >= 0 else f"(-{digits})" if self.is_base else f"-{digits}"


@dataclass(frozen=True)
class Skeleton:
    solution: Snapshot
    constants: Sequence[Constant]  # in the order of the text

    @property
    def values(self) -> list[float]:
        return [it.value for it in self.constants]

    def filled(self, values: Sequence[float]) -> Snapshot:
        solution, pairs = self.solution, zip(self.constants, values, strict=True)
        for path, in_file in itertools.groupby(pairs, lambda pair: pair[0].path):
            text, parts, at = self.solution.texts[path], [], 0
            for it, value in in_file:
                if value != it.value:
                    parts += [text[at : it.start], it.spelt(value)]
                    at = it.stop
            solution = solution.with_text(path, "".join(parts) + text[at:])
        return solution


def skeleton_of(solution: Snapshot, parent: Snapshot) -> Skeleton:
    """The marked regions' constants or, with no markers, those on the lines that the trial wrote."""
    marked, constants = marked_files(solution), []
    for path in marked or solution.without(parent).texts:
        text = solution.texts[path]
        if marked:
            editable = {line for it in marked[path] for line in range(it.start, it.stop)}
        else:
            old = set(parent.texts.get(path, "").split("\n"))
            editable = {at for at, line in enumerate(text.split("\n")) if line not in old}
        constants += sorted(_constants(path, text, editable), key=lambda it: it.start)
    return Skeleton(solution, constants)


def _constants(path: str, text: str, editable: set[int]) -> Iterator[Constant]:
    lines = text.split("\n")
    offsets = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    for line, start, stop, role in _in_python(text) if path.endswith(".py") else _in_text(lines):
        digits = lines[line][start:stop]
        if line in editable and re.fullmatch(r"[\d.eE+-]+", digits) and float(digits) < 1e100:
            is_base = bool(_POWER.match(lines[line], stop))
            found = None if is_base else _SIGN.search(lines[line], max(0, start - 2), start)
            sign = found[0] if found else ""
            value = -float(digits) if "-" in sign else float(digits)
            span = offsets[line] + start - len(sign), offsets[line] + stop
            yield Constant(
                path, *span, value, sign, role if value or role == "exponent" else "other", is_base
            )


def _in_text(lines: list[str]) -> Iterator[tuple[int, int, int, Role]]:
    for index, line in enumerate(lines):
        if not _REMARK.match(line):
            yield from ((index, *found.span(), "other") for found in _DECIMAL.finditer(line))


def _in_python(text: str) -> Iterator[tuple[int, int, int, Role]]:
    if not (module := parsed_in_place(text)):
        return
    nodes = nodes_of(module)
    roles = dict(_roles(nodes))
    # The parser's columns count UTF-8 bytes.
    columns = {
        number: [at for at, it in enumerate(f"{line} ") for _ in it.encode()]
        for number, line in enumerate(text.split("\n"), 1)
        if not line.isascii()
    }
    for node in nodes:
        if isinstance(node, ast.Constant) and type(node.value) is float:
            start, stop = node.col_offset, node.end_col_offset or 0
            if line := columns.get(node.lineno):
                start, stop = line[min(start, len(line) - 1)], line[min(stop, len(line) - 1)]
            yield node.lineno - 1, start, stop, roles.get(node, "other")


def _roles(nodes: list[ast.AST]) -> Iterator[tuple[ast.AST, Role]]:
    for node in reversed(nodes):  # the outermost has the last word
        match node:
            case ast.Return(ast.expr() as result):
                yield from ((it, "scale") for it in factors_of(result))
            case ast.BinOp(_, ast.Mult() | ast.Div(), _):
                yield from ((it, "weight") for it in factors_of(node))
            case ast.BinOp(base, ast.Pow(), power):
                role: Role = "exponent" if isinstance(base, ast.Name) else "power"
                yield from ((it, role) for it in factors_of(power))


def factors_of(product: ast.expr) -> Iterator[ast.expr]:
    pending = [product]
    while pending:
        match node := pending.pop():
            case ast.BinOp(left, ast.Mult() | ast.Div(), right):
                pending += [right, left]
            case ast.UnaryOp(ast.USub(), operand):
                pending.append(operand)
            case _:
                yield node
