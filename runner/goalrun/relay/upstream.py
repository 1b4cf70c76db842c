"""One request to the model's server, and its answer with the key struck out."""

import contextlib
import json
import os
import ssl
import time
import urllib.request
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote

import msgspec
import truststore
import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError, ReadTimeoutError

from goalrun import __version__
from goalrun.endpoint import (
    Endpoint,
    OutageError,
    is_about_the_key,
    is_outage,
    not_found,
    seconds_asked,
)
from goalrun.errors import EnvironmentFaultError
from goalrun.relay.apis import usage_in
from goalrun.text import one_line, show_size

_MAX_ANSWER = 64 * 2**20
_PIECE, _MOST_CONNECTIONS, _CONNECT_SECONDS = 2**16, 1024, 10
_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_PASSED_ON = ("anthropic-version", "anthropic-beta")
_SHORTEST_SECRET = 12  # a local server's key may be a word such as "none", which replies also hold


class UnansweredError(OutageError):
    """The server had the request, so it may well charge for it."""


class TooLongError(UnansweredError):
    pass


class RefusedRequestError(Exception):
    """The server's complaint about this one request."""

    def __init__(self, status: int, body: bytes) -> None:
        self.said = one_line(body.decode(errors="replace"), 400)
        super().__init__(f"{status}: {self.said}")
        self.status, self.body = status, body


@cache
def _connections(url: str) -> urllib3.PoolManager:
    """urllib3, because the usual model clients spend more on a call than goalrun does on a trial."""
    address, proxies = urllib3.util.parse_url(url), urllib.request.getproxies()
    options: dict[str, Any] = {"maxsize": _MOST_CONNECTIONS, "retries": False}
    if address.scheme == "https":
        options["ssl_context"] = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    proxy = proxies.get(str(address.scheme)) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(str(address.netloc)):
        return urllib3.PoolManager(**options)
    through = urllib3.util.parse_url(proxy)
    login = urllib3.make_headers(proxy_basic_auth=through.auth and unquote(through.auth))
    plain = f"{through.scheme or 'http'}://{through.netloc}"
    return urllib3.ProxyManager(plain, proxy_headers=login, **options)


@cache
def _login_in(url: str) -> dict[str, str]:
    login = urllib3.util.parse_url(url).auth
    return urllib3.make_headers(basic_auth=login and unquote(login))


@contextlib.contextmanager
def answer_to(
    endpoint: Endpoint,
    path: str,
    body: dict[str, Any] | None,
    given: Mapping[str, str],
    most: int = _MAX_ANSWER,
) -> Iterator[tuple[bool, Iterator[bytes]]]:
    """Whether it is a stream, and its lines. Without a body it is a GET."""
    headers = {name: it for name in _PASSED_ON if (it := given.get(name)) and it.isascii()}
    headers |= {"content-type": "application/json", "user-agent": f"goalrun/{__version__}"}
    if key := endpoint.key:
        headers["authorization"] = f"Bearer {key}"
        headers |= {"x-api-key": key} if path == "/messages" else {}
    if endpoint.key_variable == "OPENAI_API_KEY":
        headers |= {name: it for name, variable in _ACCOUNT.items() if (it := os.getenv(variable))}
    deadline = time.monotonic() + endpoint.reply_seconds
    try:
        response = _connections(endpoint.url).urlopen(
            "GET" if body is None else "POST",
            endpoint.url + path,
            redirect=False,
            body=None if body is None else json.dumps(body).encode(),
            headers=headers | _login_in(endpoint.url),
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=endpoint.reply_seconds),
            preload_content=False,
        )
        try:
            lines = _lines(response, endpoint, most, deadline)
            if not 200 <= response.status < 300:
                raise _fault(response, b"".join(lines), endpoint)
            yield response.headers.get("content-type", "").startswith("text/event-stream"), lines
        finally:
            response.close()  # a connection whose answer was read whole is back in the pool by now
            response.release_conn()
    except (ReadTimeoutError, TimeoutError):
        raise UnansweredError(f"no reply within {endpoint.reply_seconds:g} s") from None
    except HTTPError as error:
        was_sent = not isinstance(error, ConnectTimeoutError | ProxyError)
        raise (UnansweredError if was_sent else OutageError)(
            one_line(str(error.__cause__ or error))
        ) from None


def models_at(endpoint: Endpoint) -> list[str]:
    fix = "Start the server, or correct OPENAI_BASE_URL, which usually ends in /v1."
    hasty = msgspec.structs.replace(endpoint, reply_seconds=_CONNECT_SECONDS)
    try:
        with answer_to(hasty, "/models", None, {}) as (_, lines):
            return [str(it["id"]) for it in json.loads(b"".join(lines))["data"]]
    except (OutageError, RefusedRequestError) as error:
        raise EnvironmentFaultError(f"The server does not answer ({error}). {fix}") from None
    except (ValueError, KeyError, TypeError):
        raise EnvironmentFaultError(f"The answer is not a list of models. {fix}") from None


def raise_if_failed(answer: object, endpoint: Endpoint) -> None:
    """Some gateways send their provider's failure with a status of 200."""
    match answer:
        case {"error": error} if error:
            pass
        case {"choices": [{"error": error}, *_]} if error:
            pass
        case {"choices": [{"finish_reason": "error"}, *_]}:
            error = "its reply ended in an error"
        case _:
            return
    code = error.get("code") if isinstance(error, dict) else None
    status, said = code if isinstance(code, int) else 200, one_line(str(error), 400)
    if is_about_the_key(status, said):
        raise endpoint.refused_key(status, said)
    if 400 <= status < 500 and not is_outage(status):
        raise RefusedRequestError(status, json.dumps({"error": error}).encode())
    raise (UnansweredError if usage_in(answer) else OutageError)(said)


def _fault(response: urllib3.BaseHTTPResponse, body: bytes, endpoint: Endpoint) -> Exception:
    refused = RefusedRequestError(status := response.status, body)
    if is_about_the_key(status, body.decode(errors="replace")):
        return endpoint.refused_key(status, refused.said)
    if is_outage(status):
        return OutageError(str(refused), seconds_asked(response.headers.get("retry-after", "")))
    return not_found(status, refused.said) if status == 404 or status < 400 else refused


def _lines(
    response: urllib3.BaseHTTPResponse, endpoint: Endpoint, most: int, deadline: float
) -> Iterator[bytes]:
    """Whole lines, so that a key cannot hide across two pieces."""
    size, rest = 0, bytearray()
    key = endpoint.key.encode()

    def without_key(line: bytes) -> bytes:
        return line.replace(key, b"***") if len(key) >= _SHORTEST_SECRET else line

    while piece := response.read1(_PIECE, decode_content=True):
        if (size := size + len(piece)) > most:
            raise TooLongError(f"its answer is over the limit of {show_size(most)}")
        if time.monotonic() > deadline:  # the socket's timeout starts again with every byte
            raise TimeoutError
        rest += piece
        if b"\n" in piece:  # or a long line would be searched again for each piece of it
            *lines, rest[:] = bytes(rest).split(b"\n")
            yield from (without_key(line) + b"\n" for line in lines)
    yield without_key(bytes(rest))
