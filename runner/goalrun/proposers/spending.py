"""Model calls against the campaign's caps. A reply is recorded before it is used."""

import contextlib
import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Mapping

import msgspec

from goalrun.campaign import Campaign
from goalrun.errors import BudgetSpentError, UsageError
from goalrun.proposers.model_client import Completion, Messages, ModelClient, Usage
from goalrun.records.events import ModelReplied
from goalrun.settings import Model

_BYTES_PER_TOKEN = 3  # most text has 4 or more, so a prompt is overestimated
_USEFUL_REPLY = 256  # tokens; with room for fewer, a call is not worth making


class Account:
    def __init__(
        self,
        campaign: Campaign,
        clients: Mapping[Model, ModelClient],
        record: Callable[[ModelReplied], None],
    ) -> None:
        settings, budget = campaign.settings, campaign.goal.budget
        self._history = campaign.history
        self._reply_tokens = settings.reply_tokens
        self._budget = budget
        self._clients = clients
        self._record = record
        self._token_cap, self._dollar_cap = budget.caps(settings.max_tokens, settings.max_cost)
        self._promised: list[tuple[int, float]] = []  # the most that each call in flight can cost
        self._settled = threading.Condition()
        for model in clients:
            if _cost(model, 0, 0) is None and (
                self._dollar_cap or model.input_price or model.output_price
            ):
                raise UsageError(
                    f"Counting cost needs the prices of {model.name} in dollars per million tokens. "
                    "Give both --input-price and --output-price, or set them in goalrun.yaml."
                )

    def ask(self, name: str, model: Model, messages: Messages) -> ModelReplied:
        encoded = msgspec.json.encode([name, model.name, messages])
        request = hashlib.sha256(encoded).hexdigest()[:24]
        if request not in self._history.replies:
            prompt_tokens = len(encoded) // _BYTES_PER_TOKEN
            with self._reserved(model, prompt_tokens) as most:
                completion = self._clients[model].complete(messages, most)
                self._record(_billed(request, model, completion, prompt_tokens))
        return self._history.replies[request]

    @contextlib.contextmanager
    def _reserved(self, model: Model, prompt_tokens: int) -> Iterator[int]:
        """Near a cap, calls go one at a time, so that together they cannot pass it."""
        with self._settled:
            self._settled.wait_for(
                lambda: (
                    not self._promised
                    or min(self._room(model, prompt_tokens)) >= self._reply_tokens
                )
            )
            most = self._affordable_reply(model, prompt_tokens)
            promise = (prompt_tokens + most, _cost(model, prompt_tokens, most) or 0)
            self._promised.append(promise)
        try:
            yield most
        finally:
            with self._settled:
                self._promised.remove(promise)
                self._settled.notify_all()

    def _room(self, model: Model, prompt_tokens: int) -> tuple[float, float]:
        """The reply tokens that the cap on tokens leaves, and that the cap on cost does."""
        tokens = self._history.tokens + sum(it[0] for it in self._promised) + prompt_tokens
        dollars = self._history.dollars + sum(it[1] for it in self._promised)
        left = (self._dollar_cap or math.inf) - dollars - (_cost(model, prompt_tokens, 0) or 0)
        return (self._token_cap or math.inf) - tokens, left / (_cost(model, 0, 1) or 1e-30)

    def _affordable_reply(self, model: Model, prompt_tokens: int) -> int:
        by_tokens, by_cost = self._room(model, prompt_tokens)
        needed = min(self._reply_tokens, _USEFUL_REPLY)
        if by_tokens < needed:
            raise BudgetSpentError(
                f"another model call would pass the cap of {self._token_cap:,} tokens "
                f"({self._history.tokens:,} used)",
                is_goals=self._token_cap == self._budget.tokens,
            )
        if by_cost < needed:
            raise BudgetSpentError(
                f"another model call would pass the cap of ${self._dollar_cap:g} "
                f"(${self._history.dollars:.4f} spent)",
                is_goals=self._dollar_cap == self._budget.dollars,
            )
        return int(min(self._reply_tokens, by_tokens, by_cost))


def _cost(model: Model, prompt_tokens: int, reply_tokens: int) -> float | None:
    if model.input_price is None or model.output_price is None:
        return None
    return (prompt_tokens * model.input_price + reply_tokens * model.output_price) / 1e6


def _billed(request: str, model: Model, completion: Completion, estimate: int) -> ModelReplied:
    usage, text = completion.usage or Usage(), completion.text.encode(errors="replace")
    prompt = max(0, usage.prompt_tokens or 0) or estimate
    reply = max(0, usage.completion_tokens or 0) or len(text) // _BYTES_PER_TOKEN
    is_stated = isinstance(usage.cost, float) and 0 <= usage.cost < 1e6  # as some gateways do
    return ModelReplied(
        request=request,
        model=model.name,
        text=text.decode(),
        cut_off=completion.cut_off,
        prompt_tokens=prompt,
        reply_tokens=reply,
        dollars=usage.cost if is_stated else _cost(model, prompt, reply),
        estimated=not usage.prompt_tokens,
    )
