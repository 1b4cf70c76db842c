"""The campaign's caps on tokens and cost, which every model call is held to before it is made."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

from msgspec import Struct

from goalrun.errors import BudgetSpentError, UsageError
from goalrun.goal.model import Budget
from goalrun.settings import Model

BYTES_PER_TOKEN = 3  # most text has 4 or more, so a prompt is overestimated
_USEFUL_REPLY = 256  # tokens; with room for fewer, a call is not worth making


class Caps(Struct, frozen=True):
    tokens: int | None
    dollars: float | None
    of_goal: Budget


def cost_of(
    model: Model, prompt_tokens: int, reply_tokens: int, stated: object = None
) -> float | None:
    """Some gateways state a cost. It never lowers what the user's own prices come to."""
    costs = [stated] if isinstance(stated, float) and 0 <= stated < 1e6 else []
    if model.input_price is not None and model.output_price is not None:
        costs.append((prompt_tokens * model.input_price + reply_tokens * model.output_price) / 1e6)
    return max(costs, default=None)


class Purse:
    def __init__(self, caps: Caps, spent: Callable[[], tuple[int, float]]) -> None:
        self.caps = caps
        self._spent = spent
        self._promised: list[tuple[int, float]] = []  # the most that each call in flight can cost
        self._settled = threading.Condition()

    def check_prices(self, model: Model) -> None:
        if cost_of(model, 0, 0) is None and (
            self.caps.dollars or model.input_price or model.output_price
        ):
            raise UsageError(
                f"Counting cost needs the prices of {model.name} in dollars per million tokens. "
                "Give both --input-price and --output-price, or set them in goalrun.yaml."
            )

    @contextlib.contextmanager
    def reserved(self, model: Model, prompt_tokens: int, wanted: int) -> Iterator[int]:
        """The longest reply to allow. Near a cap calls go one at a time, so as not to pass it."""
        with self._settled:
            self._settled.wait_for(
                lambda: not self._promised or min(self._room(model, prompt_tokens)) >= wanted
            )
            most = self._affordable_reply(model, prompt_tokens, wanted)
            promise = (prompt_tokens + most, cost_of(model, prompt_tokens, most) or 0)
            self._promised.append(promise)
        try:
            yield most
        finally:
            with self._settled:
                self._promised.remove(promise)
                self._settled.notify_all()

    def _room(self, model: Model, prompt_tokens: int) -> tuple[float, float]:
        """The reply tokens that the cap on tokens leaves, and that the cap on cost does."""
        if not self.caps.tokens and not self.caps.dollars:
            return math.inf, math.inf
        tokens, dollars = self._spent()
        tokens += sum(it[0] for it in self._promised) + prompt_tokens
        dollars += sum(it[1] for it in self._promised) + (cost_of(model, prompt_tokens, 0) or 0)
        left = (self.caps.dollars or math.inf) - dollars
        return (self.caps.tokens or math.inf) - tokens, left / (cost_of(model, 0, 1) or 1e-30)

    def _affordable_reply(self, model: Model, prompt_tokens: int, wanted: int) -> int:
        if (room := min(self._room(model, prompt_tokens))) < min(wanted, _USEFUL_REPLY):
            raise self.spent_error(model, prompt_tokens)
        return int(min(wanted, room))

    def spent_error(self, model: Model, prompt_tokens: int) -> BudgetSpentError:
        """About the nearer of the two caps."""
        by_tokens, by_cost = self._room(model, prompt_tokens)
        caps, (tokens, dollars) = self.caps, self._spent()
        if by_tokens <= by_cost:
            return BudgetSpentError(
                f"another model call would pass the cap of {caps.tokens:,} tokens ({tokens:,} used)",
                is_goals=caps.tokens == caps.of_goal.tokens,
            )
        return BudgetSpentError(
            f"another model call would pass the cap of ${caps.dollars:g} (${dollars:.4f} spent)",
            is_goals=caps.dollars == caps.of_goal.dollars,
        )
