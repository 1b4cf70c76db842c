"""The runner's own model calls. A reply is recorded before it is used."""

import hashlib
from collections.abc import Callable, Mapping

import msgspec

from goalrun.campaign import Campaign
from goalrun.proposers.model_client import Completion, Messages, ModelClient
from goalrun.records.events import ModelReplied
from goalrun.relay.apis import tokens_of
from goalrun.settings import Model
from goalrun.spending import BYTES_PER_TOKEN, cost_of


class Account:
    def __init__(
        self,
        campaign: Campaign,
        clients: Mapping[Model, ModelClient],
        record: Callable[[ModelReplied], None],
    ) -> None:
        self._history = campaign.history
        self._purse = campaign.purse
        self._reply_tokens = campaign.settings.reply_tokens
        self._clients = clients
        self._record = record
        for model in clients:
            self._purse.check_prices(model)

    def ask(self, name: str, model: Model, messages: Messages) -> ModelReplied:
        encoded = msgspec.json.encode([name, model.name, messages])
        request = hashlib.sha256(encoded).hexdigest()[:16]
        if request not in self._history.replies:
            prompt_tokens = len(encoded) // BYTES_PER_TOKEN
            with self._purse.reserved(model, prompt_tokens, self._reply_tokens) as most:
                completion = self._clients[model].complete(messages, most)
                self._record(_billed(request, model, completion, prompt_tokens))
        return self._history.replies[request]


def _billed(request: str, model: Model, completion: Completion, estimate: int) -> ModelReplied:
    usage = completion.usage if isinstance(completion.usage, dict) else {}
    stated, text = tokens_of(usage), completion.text.encode(errors="replace")
    prompt, reply = stated[0] or estimate, stated[1] or len(text) // BYTES_PER_TOKEN
    return ModelReplied(
        request=request,
        model=model.name,
        text=text.decode(),
        cut_off=completion.cut_off,
        prompt_tokens=prompt,
        reply_tokens=reply,
        dollars=cost_of(model, prompt, reply, usage.get("cost")),
        estimated=not stated[0],
    )
