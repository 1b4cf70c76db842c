"""One reply from an OpenAI-compatible server, however the server behaves."""

import json
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import httpx2
import msgspec
import openai

from goalrun.background import in_background
from goalrun.endpoint import (
    Endpoint,
    OutageError,
    is_about_the_key,
    is_outage,
    not_found,
    not_working,
    seconds_asked,
)
from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.text import one_line

log = logging.getLogger(__name__)

MAX_REPLY_BYTES = 4 * 2**20
_FEWEST_REPLY_TOKENS = 512
_UNSUPPORTED = (
    r"unsupported|not support|unknown|unrecogni|unexpected|not permitted|not allowed|extra"
)
_TOO_MANY = r"too (large|long|many|high)|exceed|at most|maximum|less than|context"

Messages = list[dict[str, str]]


class Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: Any = None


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
    usage: Usage | None = None

    @property
    def text(self) -> str:
        content = self.choices[0].message.content or ""
        if isinstance(content, str):
            return content
        return "".join(part.text for part in content if part.type == "text")

    @property
    def cut_off(self) -> bool:
        return self.choices[0].finish_reason in ("length", "content_filter")


class _Bounded(httpx2.SyncByteStream):
    """Stops reading at the limit: an answer can be endless."""

    def __init__(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.SyncByteStream)
        self._stream, response.stream = response.stream, self

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for piece in self._stream:
            _check_size(size := size + len(piece))
            yield piece

    def close(self) -> None:
        self._stream.close()


def _check_size(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise EnvironmentFaultError(
            f"The model's answer is over the limit of {MAX_REPLY_BYTES // 2**20} MiB. No trial was "
            "counted. Lower `reply_tokens`, or check the base URL."
        )


class ModelClient:
    def __init__(self, endpoint: Endpoint, wait: Callable[[float], None]) -> None:
        model = endpoint.model
        self._endpoint = endpoint
        self._key = endpoint.key
        self._name = model.name
        self._adapting = threading.Lock()
        self._wait = wait
        # The client's own retries would resend a slow request without our knowing.
        self._client = openai.OpenAI(
            api_key=self._key or "none",
            base_url=endpoint.url,
            max_retries=0,
            timeout=openai.Timeout(endpoint.reply_seconds, connect=10),
            http_client=openai.DefaultHttpxClient(event_hooks={"response": [_Bounded]}),
        )
        self._limit_names = ["max_completion_tokens", "max_tokens"]
        self._limit = endpoint.reply_tokens
        self._options = {} if model.temperature is None else {"temperature": model.temperature}

    def complete(self, messages: Messages, most_tokens: int) -> Completion:
        give_up, pauses = None, self._endpoint.pauses()
        while True:
            parameters = self._parameters(most_tokens)
            try:
                return self._call(messages, parameters)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                with self._adapting:
                    if parameters == self._parameters(most_tokens):  # or another call has adapted
                        self._adapt(self._said(error), most_tokens)
            except OutageError as error:
                give_up = give_up or time.monotonic() + self._endpoint.outage_seconds
                wait = max(next(pauses), error.retry_after)
                if time.monotonic() + wait > give_up:
                    raise not_working(error) from None
                log.warning("The model's server failed (%s). Trying again in %g s.", error, wait)
                self._wait(wait)

    def _parameters(self, most_tokens: int) -> dict[str, Any]:
        return {**self._options, self._limit_names[0]: min(self._limit, most_tokens)}

    def _call(self, messages: Messages, parameters: dict[str, Any]) -> Completion:
        body = {"model": self._name, "messages": messages, **parameters}
        try:
            # A deadline for the whole call: the client's timeout starts again with every byte.
            raw = in_background(lambda: self._post(body)).result(self._endpoint.reply_seconds)
            completion = msgspec.convert(json.loads(raw), Completion)
        except (openai.BadRequestError, openai.UnprocessableEntityError):
            raise
        except openai.APIStatusError as error:
            raise self._fault(error) from None
        except TimeoutError:
            raise OutageError(f"no reply within {self._endpoint.reply_seconds:g} s") from None
        except openai.APIConnectionError as error:
            if isinstance(error.__cause__, EnvironmentFaultError):
                raise error.__cause__ from None
            raise OutageError(one_line(str(error.__cause__ or error))) from None
        except (ValueError, RecursionError, msgspec.ValidationError):
            raise OutageError("its answer is not a chat completion; check the base URL") from None
        if not completion.choices:
            raise OutageError("its answer holds no choices")
        return completion

    def _post(self, body: dict[str, Any]) -> bytes:
        # Raw, because the client passes a malformed answer through unchecked.
        raw = self._client.post("/chat/completions", body=body, cast_to=bytes)
        _check_size(len(raw))  # it may have been compressed
        return raw

    def _fault(self, error: openai.APIStatusError) -> Exception:
        status, said = error.status_code, self._said(error)
        if is_about_the_key(status, f"{error.code} {said}"):
            return self._endpoint.refused_key(status, said)
        if is_outage(status):
            asked = seconds_asked(error.response.headers.get("retry-after", ""))
            return OutageError(f"{status}: {said}", asked)
        return not_found(status, said)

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
                "If the prompt is too long, use a model with a larger context."
            )

    def _said(self, error: openai.APIStatusError) -> str:
        return one_line(
            error.message.replace(self._key, "***") if self._key else error.message, 400
        )
