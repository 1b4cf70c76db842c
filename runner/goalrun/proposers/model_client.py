"""One reply from an OpenAI-compatible server, however the server behaves."""

import json
import logging
import re
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from goalrun.endpoint import (
    Endpoint,
    OutageError,
    Patience,
    not_found,
)
from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.relay.upstream import RefusedRequestError, TooLongError, answer_to, raise_if_failed

log = logging.getLogger(__name__)

MAX_REPLY_BYTES = 4 * 2**20
_FEWEST_REPLY_TOKENS = 512
_UNSUPPORTED = (
    r"unsupported|not support|unknown|unrecogni|unexpected|not permitted|not allowed|extra"
)
_TOO_MANY = r"too (large|long|many|high)|exceed|at most|maximum|less than|context"

Messages = list[dict[str, str]]


class _Part(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: Any = None

    @property
    def text(self) -> str:
        content = self.choices[0].message.content or ""
        if isinstance(content, str):
            return content
        return "".join(part.text for part in content if part.type == "text")

    @property
    def cut_off(self) -> bool:
        return self.choices[0].finish_reason in ("length", "content_filter")


class ModelClient:
    def __init__(self, endpoint: Endpoint, wait: Callable[[float], None]) -> None:
        model = endpoint.model
        self._endpoint = endpoint
        self._adapting = threading.Lock()
        self._wait = wait
        self._limit_names = ["max_completion_tokens", "max_tokens"]
        self._limit = endpoint.reply_tokens
        self._options = {} if model.temperature is None else {"temperature": model.temperature}

    def complete(self, messages: Messages, most_tokens: int) -> Completion:
        patience = Patience(self._endpoint)
        while True:
            parameters = self._parameters(most_tokens)
            try:
                return self._call(messages, parameters)
            except RefusedRequestError as error:
                if error.status not in (400, 422):
                    raise not_found(error.status, error.said) from None
                with self._adapting:
                    if parameters == self._parameters(most_tokens):  # or another call has adapted
                        self._adapt(error.said, most_tokens)
            except OutageError as error:
                wait = patience.wait_after(error)
                log.warning("The model's server failed (%s). Trying again in %g s.", error, wait)
                self._wait(wait)

    def _parameters(self, most_tokens: int) -> dict[str, Any]:
        return {**self._options, self._limit_names[0]: min(self._limit, most_tokens)}

    def _call(self, messages: Messages, parameters: dict[str, Any]) -> Completion:
        body = {"model": self._endpoint.model.name, "messages": messages, **parameters}
        try:
            with answer_to(
                self._endpoint, "/chat/completions", body, {}, MAX_REPLY_BYTES
            ) as answer:
                raise_if_failed(parsed := json.loads(b"".join(answer[1])), self._endpoint)
            completion = msgspec.convert(parsed, Completion)
        except TooLongError:
            raise EnvironmentFaultError(
                f"The model's answer is over the limit of {MAX_REPLY_BYTES // 2**20} MiB. No trial was "
                "counted. Lower `reply_tokens`, or check the base URL."
            ) from None
        except (ValueError, RecursionError):
            raise OutageError("its answer is not a chat completion; check the base URL") from None
        if not completion.choices:
            raise OutageError("its answer holds no choices")
        return completion

    def _adapt(self, complaint: str, most_tokens: int) -> None:
        """Changes what the server objects to, for this call and all later ones."""
        lowered, asked = complaint.lower(), min(self._limit, most_tokens)
        if "temperature" in lowered and self._options.pop("temperature", None) is not None:
            log.warning("The model's server rejects temperature, so it is left out.")
        elif (
            self._limit_names[0] in lowered
            and self._limit_names[1:]
            and (re.search(_UNSUPPORTED, lowered) or not re.search(_TOO_MANY, lowered))
        ):
            del self._limit_names[0]
        elif re.search(_TOO_MANY, lowered) and asked > _FEWEST_REPLY_TOKENS:
            self._limit = asked // 2
        else:
            raise UsageError(
                f"The model's server rejected the request: {complaint}. No trial was counted. "
                "If the prompt is too long, use a model with a larger context. If it objects to "
                "this one prompt, lead with `goalrun steer TEXT`, or use another --seed."
            )
