"""Random parts for an edit to build with."""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from goalrun.proposers.genetic.sites import Site
from goalrun.proposers.genetic.trees import build, is_number, number

FEW_VARIABLES = 4  # up to this many, a new part may give each a power

Shapes = dict[tuple[Any, ...], float]  # a template with its parts, and its weight


def rounded(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")


@dataclass(frozen=True)
class Parts:
    site: Site
    terms: Sequence[ast.expr]
    mate: Site | None
    random: Random

    def one_of(self, shapes: Shapes) -> ast.expr:
        """@ stands for numpy or math, and # for numpy. A shape is left out if the file lacks it."""
        module = self.site.numpy or self.site.math
        reachable = {"@": module, "#": self.site.numpy}
        usable = {
            it: weight
            for it, weight in shapes.items()
            if all(name or mark not in it[0] for mark, name in reachable.items())
        }
        ((template, *parts),) = self.random.choices(list(usable), list(usable.values()))
        return build(re.sub("[@#]", f"{module}.", template), *parts)

    def magnitude(self) -> float:
        """Often near a number that the expression has already, which tells the task's scale."""
        if self.random.random() < 0.3 and (known := list(filter(is_number, self.site.points))):
            value = abs(ast.literal_eval(self.random.choice(known)))
            if 1e-30 < value < 1e30:
                return rounded(value * math.exp(self.random.gauss(0, 0.4)))
        return rounded(10 ** self.random.gauss(0.6, 0.7))

    def constant(self) -> ast.expr:
        return number(self.magnitude())

    def variable(self) -> ast.expr:
        variables = self.site.variables
        return ast.Name(self.random.choice(variables)) if variables else self.constant()

    def term(self) -> ast.expr:
        draw, names = self.random.random(), self.site.variables
        if self.terms and draw < 0.65:
            return self.random.choice(self.terms)
        if len(names) > 1 and draw > 0.9:
            return build(
                self.random.choice([" - ", " - ", " + ", " * ", " / "]).join(
                    self.random.sample(names, 2)
                )
            )
        return self.variable()

    def extreme(self) -> str:
        name = self.random.choice(["min", "max"])
        return f"{self.site.numpy}.{name}imum" if self.site.numpy else name

    def condition(self) -> ast.expr:
        term, low, sign = self.term(), self.magnitude(), self.random.choice([1] * 7 + [-1])
        ends = sorted([sign * low, sign * rounded(low * 10 ** self.random.uniform(0.1, 0.9))])
        order = self.random.choice("<>")
        end = self.random.choice(["< #max", "> #min"])
        return self.one_of(
            {
                (f"{{}} {end}({{}})", term, term): 1.2,
                ("({} > {}) * ({} < {})", term, number(ends[0]), term, number(ends[1])): 7,
                (f"{{}} {order} {{}}", term, number(ends[1])): 3,
                (
                    f"{{}} {order} {{}} * {{}}",
                    term,
                    number(rounded(10 ** self.random.gauss(0, 0.4))),
                    self.term(),
                ): 1,
            }
        )

    def feature(self) -> ast.expr:
        """Conditions are favoured: they change one range, and leave the rest as it works now."""
        term, other, constant = self.term(), self.term(), self.constant()
        return self.one_of(
            {
                ("{}", self.condition()): 7,
                ("{} * {}", self.condition(), term): 1.5,
                ("{}", term): 0.5,
                ("{} * {}", term, other): 0.5,
                ("{} / (abs({}) + {})", other, term, constant): 0.5,
                ("1 / (abs({}) + {})", term, constant): 0.5,
                ("abs({} - {})", term, constant): 1,
                (self.extreme() + "({}, {})", term, constant): 0.5,
                ("@exp(-abs({}) / {})", term, constant): 0.5,
            }
        )

    def monomial(self, tunable: bool) -> ast.expr:
        """A product of powers of a few variables. Powers with a decimal point get tuned."""
        names, random = self.site.variables, self.random
        if not names:
            return self.constant()
        chosen = random.sample(range(len(names)), random.randint(1, min(3, len(names))))
        degree = random.choice([1, 1, 2])
        powers = {
            names[at]: random.choice([1, -1]) * random.choice([degree] * 4 + [3 - degree])
            for at in sorted(chosen)
        }
        if tunable:
            others = dict.fromkeys(names, 0) if len(names) <= FEW_VARIABLES else {}
            return build(
                " * ".join(f"{name} ** {power}.0" for name, power in (others | powers).items())
            )
        text = "".join(
            f" {'*/'[power < 0]} {name}{' ** 2' * (abs(power) == 2)}"
            for name, power in powers.items()
        )
        return build(text.removeprefix(" * ") if text.startswith(" *") else f"1{text}")

    def angle(self) -> ast.expr:
        x, y = self.variable(), self.variable()
        return self.one_of(
            {
                ("1.0 * {}", x): 4,
                ("2.0 * {}", x): 1,
                ("1.0 * {} * {}", x, y): 1,
                ("0.5 * {} * {}", x, y): 0.5,
                ("{}", self.monomial(False)): 1,
            }
        )
