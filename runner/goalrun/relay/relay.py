"""One job's model calls, forwarded to the one endpoint."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx2

from goalrun.endpoint import (
    Endpoint,
    is_about_the_key,
    is_outage,
    not_found,
    not_working,
    seconds_asked,
)
from goalrun.errors import BudgetSpentError, GoalrunError
from goalrun.records.events import Relayed
from goalrun.relay.apis import APIS, CHAT, MESSAGES, ForbiddenError, tokens_of, usage_in
from goalrun.relay.meter import Meter
from goalrun.sandbox.outlet import ADDRESS, Answer, Head, Request, as_json, refusal
from goalrun.spending import BYTES_PER_TOKEN, Purse, cost_of
from goalrun.text import one_line

_MAX_ANSWER = 64 * 2**20
_PASSED_ON = ("anthropic-version", "anthropic-beta")
_SHORTEST_SECRET = 12  # a local server's key may be a word such as "none", which replies also hold
_NOT_A_KEY = "the-relay-adds-the-key"


@dataclass(frozen=True)
class Desk:
    """What every relay to one model shares."""

    endpoint: Endpoint
    purse: Purse
    meter: Meter

    def variables(self, prefix: str | None = None) -> dict[str, str]:
        """What the usual clients read."""
        name, url = self.endpoint.model.name, f"{ADDRESS}/v1"
        own = {"API_BASE": url, "API_KEY": _NOT_A_KEY, "MODEL": name}
        return {
            "GOALRUN_MODEL": name,
            "OPENAI_BASE_URL": url,
            "ANTHROPIC_BASE_URL": ADDRESS,
            **{
                f"{it}_{end}": value
                for it in ("OPENAI", prefix)
                if it
                for end, value in own.items()
            },
            **{f"ANTHROPIC_{end}": own[end] for end in ("API_KEY", "MODEL")},
        }


class _JobEndedError(Exception):
    pass


@dataclass
class _Bill:
    prompt_estimate: int
    reply_estimate: int = 0
    usage: dict[str, Any] = field(default_factory=dict)
    is_due: bool = False


@cache
def _client() -> httpx2.Client:
    return httpx2.Client(follow_redirects=False)


class Relay:
    def __init__(self, desk: Desk, role: str, most_tokens: int | None = None) -> None:
        self._desk, self._endpoint = desk, desk.endpoint
        self._role = role
        self._most_tokens = most_tokens
        self._tokens = self._in_flight = 0
        self._turn = threading.Condition()
        self._closed = threading.Event()
        self.fault: GoalrunError | None = None  # which is none of the caller's doing
        self.outage: str | None = None  # the last one that cost the caller time
        self.is_over_cap = False

    def __call__(self, request: Request) -> Answer:
        path, model = request.path.removeprefix("/v1"), self._endpoint.model.name
        if (request.method, path) == ("GET", "/models"):
            return as_json({"object": "list", "data": [{"id": model, "object": "model"}]})
        if (request.method, path) == ("POST", "/messages/count_tokens"):
            return as_json({"input_tokens": len(request.body) // BYTES_PER_TOKEN})
        if request.method != "POST" or path not in APIS:
            return refusal(404, f"The relay takes POST on /v1{', /v1'.join(APIS)}.")
        return self._call(path, request)

    def close(self, wait: bool = True) -> None:
        """Calls that the server has in hand are paid for, so it waits for their bills."""
        self._closed.set()
        with self._turn:
            self._turn.wait_for(lambda: not self._in_flight, self._endpoint.reply_seconds * wait)

    def _call(self, path: str, request: Request) -> Answer:
        api, endpoint = APIS[path], self._endpoint
        try:
            if not isinstance(asked := json.loads(request.body), dict):
                raise ValueError
            body = api.cleaned(asked, endpoint.model.name)
            bill = _Bill(len(json.dumps(body, allow_nan=False)) // BYTES_PER_TOKEN)
        except (ValueError, RecursionError):
            yield from refusal(400, "The body must be one JSON object.")
            return
        except ForbiddenError as error:
            yield from refusal(400, str(error))
            return
        if self._most_tokens and self._tokens + bill.prompt_estimate > self._most_tokens:
            self.is_over_cap = True
        if self.is_over_cap or self.fault:
            yield from self._no_more()
            return
        purse, limit = self._desk.purse, api.limit_in(body)
        hides_usage = api is CHAT and not asked.get("stream_options")
        try:
            wanted = limit or endpoint.reply_tokens
            with (
                purse.reserved(endpoint.model, bill.prompt_estimate, wanted) as most,
                self._billing(bill),
            ):
                if limit or purse.caps.tokens or purse.caps.dollars:
                    body = api.limited(body, most)
                with self._response(path, body, request, bill) as response:
                    yield from self._passed_on(response, bill, most, hides_usage)
        except _JobEndedError:
            return
        except GoalrunError as error:
            self.fault = self.fault or error
            if not bill.is_due:  # otherwise the answer has begun, and is simply cut short
                yield from self._no_more()

    def _no_more(self) -> Answer:
        """With a status on which clients give up. The server's own words could quote the key."""
        if self.is_over_cap or isinstance(self.fault, BudgetSpentError):
            return refusal(403, "The budget for model calls is spent.")
        return refusal(403, "The model's server is not working. This run will not be counted.")

    @contextlib.contextmanager
    def _billing(self, bill: _Bill) -> Iterator[None]:
        with self._turn:
            self._in_flight += 1
        try:
            yield
        finally:
            with self._turn:
                self._in_flight -= 1
                self._turn.notify_all()
                if bill.is_due:
                    self._charge(bill)

    def _charge(self, bill: _Bill) -> None:
        model, stated = self._endpoint.model, tokens_of(bill.usage)
        prompt, reply = stated[0] or bill.prompt_estimate, max(stated[1], bill.reply_estimate)
        self._tokens += prompt + reply
        dollars = cost_of(model, prompt, reply, bill.usage.get("cost"))
        self._desk.meter.add(
            Relayed(
                self._role, model.name, prompt, reply, dollars, estimated=stated != (prompt, reply)
            )
        )

    @contextlib.contextmanager
    def _response(
        self, path: str, body: dict[str, Any], request: Request, bill: _Bill
    ) -> Iterator[httpx2.Response]:
        """Waits out an outage. What comes back is an answer, or a complaint about the request."""
        endpoint = self._endpoint
        headers = {
            name: it
            for name in _PASSED_ON
            if (it := request.headers.get(name, "")).isascii() and it
        }
        headers["content-type"] = "application/json"
        if key := endpoint.key:
            headers["authorization"] = f"Bearer {key}"
            headers |= {"x-api-key": key} if APIS[path] is MESSAGES else {}
        timeout = httpx2.Timeout(endpoint.reply_seconds, connect=10)
        give_up, pauses, wait = None, endpoint.pauses(), 0.0
        while not self._closed.wait(wait):
            asked = 0.0
            try:
                with _client().stream(
                    "POST",
                    endpoint.url + path,
                    content=json.dumps(body),
                    headers=headers,
                    timeout=timeout,
                ) as response:
                    if not (reason := self._outage_in(response)):
                        bill.is_due = response.is_success
                        yield response
                        return
                    asked = seconds_asked(response.headers.get("retry-after", ""))
            except httpx2.HTTPError as error:
                reason = one_line(str(error) or type(error).__name__)
                if bill.is_due:
                    raise not_working(reason) from None
            self.outage, wait = reason, max(next(pauses), asked)
            give_up = give_up or time.monotonic() + endpoint.outage_seconds
            if time.monotonic() + wait > give_up:
                break
        raise not_working(self.outage) if give_up else _JobEndedError()

    def _outage_in(self, response: httpx2.Response) -> str | None:
        if response.is_success:
            return None
        status, text = response.status_code, self._without_key(response.read())
        said = one_line(text.decode(errors="replace"), 400)
        if is_about_the_key(
            status, "insufficient_quota" if b"insufficient_quota" in text else None
        ):
            raise self._endpoint.refused_key(status, said)
        if status == 404 or response.is_redirect:
            raise not_found(status, said)
        return f"{status}: {said}" if is_outage(status) else None

    def _passed_on(
        self, response: httpx2.Response, bill: _Bill, most: int, hides_usage: bool
    ) -> Answer:
        kind = response.headers.get("content-type", "")
        is_stream = kind.startswith("text/event-stream")
        head = (
            Head(response.status_code, {"content-type": "text/event-stream"})
            if is_stream
            else Head(response.status_code)
        )
        if not is_stream:
            whole = b"".join(self._lines(response))
            bill.usage = usage_in(_parsed(whole))
            if not tokens_of(bill.usage)[1]:
                bill.reply_estimate = min(most, len(whole) // BYTES_PER_TOKEN)
            yield from (head, whole)
            return
        events, has_final_usage = 0, False
        try:
            yield head
            for line in self._lines(response):
                event = _parsed(line[5:]) if line.startswith(b"data:") else {}
                if usage := usage_in(event):
                    bill.usage |= usage
                    has_final_usage = event.get("type") != "message_start"
                events += bool(event)
                if not (usage and hides_usage and not event.get("choices")):
                    yield line
        finally:
            # An event is about a token.
            bill.reply_estimate = 0 if has_final_usage else min(most, events)

    def _lines(self, response: httpx2.Response) -> Iterator[bytes]:
        """Whole lines, so that a key cannot hide across two pieces."""
        deadline, size = time.monotonic() + self._endpoint.reply_seconds, 0
        rest = b""
        for piece in response.iter_bytes():
            if (size := size + len(piece)) > _MAX_ANSWER or time.monotonic() > deadline:
                raise not_working("its answer is too long, or too slow")
            *lines, rest = (rest + piece).split(b"\n")
            yield from (self._without_key(line) + b"\n" for line in lines)
        yield self._without_key(rest)

    def _without_key(self, text: bytes) -> bytes:
        key = self._endpoint.key.encode()
        return text.replace(key, b"***") if len(key) >= _SHORTEST_SECRET else text


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
