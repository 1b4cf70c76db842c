"""One request to the model's server, and its answer with the key struck out."""

import contextlib
import json
import time
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import httpx2

from goalrun.endpoint import (
    Endpoint,
    OutageError,
    is_about_the_key,
    is_outage,
    not_found,
    seconds_asked,
)
from goalrun.errors import EnvironmentFaultError
from goalrun.text import one_line

_MAX_ANSWER = 64 * 2**20
_PASSED_ON = ("anthropic-version", "anthropic-beta")
_SHORTEST_SECRET = 12  # a local server's key may be a word such as "none", which replies also hold


class UnansweredError(OutageError):
    """The server had the request, so it may well charge for it."""


class RefusedRequestError(Exception):
    """The server's complaint about this one request."""

    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"{status}: {one_line(body.decode(errors='replace'), 400)}")
        self.status, self.body = status, body


@cache
def _client() -> httpx2.Client:
    return httpx2.Client(follow_redirects=False)


@contextlib.contextmanager
def answer_to(
    endpoint: Endpoint, path: str, body: dict[str, Any], given: Mapping[str, str]
) -> Iterator[tuple[bool, Iterator[bytes]]]:
    """Whether it is a stream, and its lines."""
    headers = {name: it for name in _PASSED_ON if (it := given.get(name)) and it.isascii()}
    headers["content-type"] = "application/json"
    if key := endpoint.key:
        headers["authorization"] = f"Bearer {key}"
        headers |= {"x-api-key": key} if path == "/messages" else {}
    timeout = httpx2.Timeout(endpoint.reply_seconds, connect=10)
    try:
        with _client().stream(
            "POST", endpoint.url + path, content=json.dumps(body), headers=headers, timeout=timeout
        ) as response:
            if not response.is_success:
                raise _fault(response, endpoint)
            is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
            yield is_stream, _lines(response, endpoint)
    except httpx2.HTTPError as error:
        was_sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        reason = one_line(str(error) or type(error).__name__)
        raise (UnansweredError if was_sent else OutageError)(reason) from None


def models_at(endpoint: Endpoint) -> list[str]:
    headers = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    fix = "Start the server, or correct OPENAI_BASE_URL, which usually ends in /v1."
    try:
        response = _client().get(f"{endpoint.url}/models", headers=headers, timeout=10)
        if not response.is_success:
            raise _fault(response, endpoint)
        return [str(it["id"]) for it in response.json()["data"]]
    except (httpx2.HTTPError, OutageError, RefusedRequestError) as error:
        raise EnvironmentFaultError(f"The server does not answer ({error}). {fix}") from None
    except (ValueError, KeyError, TypeError):
        raise EnvironmentFaultError(f"The answer is not a list of models. {fix}") from None


def _fault(response: httpx2.Response, endpoint: Endpoint) -> Exception:
    status = response.status_code
    refused = RefusedRequestError(status, b"".join(_lines(response, endpoint)))
    said = str(refused).partition(": ")[2]
    if is_about_the_key(status, said):
        return endpoint.refused_key(status, said)
    if is_outage(status):
        return OutageError(str(refused), seconds_asked(response.headers.get("retry-after", "")))
    return not_found(status, said) if status == 404 or response.is_redirect else refused


def _lines(response: httpx2.Response, endpoint: Endpoint) -> Iterator[bytes]:
    """Whole lines, so that a key cannot hide across two pieces."""
    deadline, size, rest = time.monotonic() + endpoint.reply_seconds, 0, bytearray()
    key = endpoint.key.encode()

    def without_key(line: bytes) -> bytes:
        return line.replace(key, b"***") if len(key) >= _SHORTEST_SECRET else line

    for piece in response.iter_bytes():
        if (size := size + len(piece)) > _MAX_ANSWER or time.monotonic() > deadline:
            raise UnansweredError("its answer is too long, or too slow")
        rest += piece
        if b"\n" in piece:  # or a long line would be searched again for each piece of it
            *lines, rest[:] = bytes(rest).split(b"\n")
            yield from (without_key(line) + b"\n" for line in lines)
    yield without_key(bytes(rest))
