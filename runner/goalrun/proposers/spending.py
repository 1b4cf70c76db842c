"""Model calls against the campaign's caps. A reply is recorded before it is used."""

import hashlib
from collections.abc import Callable

import msgspec

from goalrun.campaign import Campaign
from goalrun.errors import BudgetSpentError, UsageError
from goalrun.proposers.model_client import Completion, Messages, ModelClient, Usage
from goalrun.records.events import ModelReplied

_BYTES_PER_TOKEN = 3  # most text has 4 or more, so a prompt is overestimated
_USEFUL_REPLY = 256  # tokens; with room for fewer, a call is not worth making


class Account:
    def __init__(
        self, campaign: Campaign, client: ModelClient, record: Callable[[ModelReplied], None]
    ) -> None:
        settings, budget = campaign.settings, campaign.goal.budget
        self._history = campaign.history
        self._settings = settings
        self._budget = budget
        self._client = client
        self._record = record
        self._token_cap = min(filter(None, (settings.max_tokens, budget.tokens)), default=None)
        self._dollar_cap = min(filter(None, (settings.max_cost, budget.dollars)), default=None)
        self._prices = None
        if settings.input_price is not None and settings.output_price is not None:
            self._prices = (settings.input_price / 1e6, settings.output_price / 1e6)
        elif self._dollar_cap or settings.input_price or settings.output_price:
            raise UsageError(
                "Counting cost needs the model's prices in dollars per million tokens. "
                "Give both --input-price and --output-price, or set them in goalrun.yaml."
            )

    def ask(self, name: str, messages: Messages) -> ModelReplied:
        encoded = msgspec.json.encode([name, self._settings.model, messages])
        request = hashlib.sha256(encoded).hexdigest()[:24]
        if request not in self._history.replies:
            prompt_tokens = len(encoded) // _BYTES_PER_TOKEN
            completion = self._client.complete(messages, self._affordable_reply(prompt_tokens))
            self._record(self._billed(request, completion, prompt_tokens))
        return self._history.replies[request]

    def _affordable_reply(self, prompt_tokens: int) -> int:
        most = self._settings.reply_tokens
        needed = min(most, _USEFUL_REPLY)
        if self._token_cap:
            most = min(most, self._token_cap - self._history.tokens - prompt_tokens)
            if most < needed:
                raise BudgetSpentError(
                    f"another model call would pass the cap of {self._token_cap:,} tokens "
                    f"({self._history.tokens:,} used)",
                    is_goals=self._token_cap == self._budget.tokens,
                )
        if self._dollar_cap and self._prices:
            left = self._dollar_cap - self._history.dollars - prompt_tokens * self._prices[0]
            if left < needed * self._prices[1]:
                raise BudgetSpentError(
                    f"another model call would pass the cap of ${self._dollar_cap:g} "
                    f"(${self._history.dollars:.4f} spent)",
                    is_goals=self._dollar_cap == self._budget.dollars,
                )
            most = min(most, int(left / self._prices[1])) if self._prices[1] else most
        return most

    def _billed(self, request: str, completion: Completion, estimate: int) -> ModelReplied:
        usage, text = completion.usage or Usage(), completion.text.encode(errors="replace")
        prompt = max(0, usage.prompt_tokens or 0) or estimate
        reply = max(0, usage.completion_tokens or 0) or len(text) // _BYTES_PER_TOKEN
        dollars = prompt * self._prices[0] + reply * self._prices[1] if self._prices else None
        if isinstance(usage.cost, float) and 0 <= usage.cost < 1e6:
            dollars = usage.cost  # some gateways state it
        return ModelReplied(
            request=request,
            model=str(self._settings.model),
            text=text.decode(),
            cut_off=completion.cut_off,
            prompt_tokens=prompt,
            reply_tokens=reply,
            dollars=dollars,
            estimated=not usage.prompt_tokens,
        )
