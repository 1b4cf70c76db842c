"""One job's model calls, forwarded to the one endpoint."""

import contextlib
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from goalrun.endpoint import Endpoint, OutageError, Patience, not_working
from goalrun.errors import BudgetSpentError, EnvironmentFaultError, GoalrunError
from goalrun.records.events import Relayed
from goalrun.relay.apis import (
    APIS,
    CHAT,
    ForbiddenError,
    text_size,
    thinking_budget,
    tokens_of,
    usage_in,
)
from goalrun.relay.meter import Meter
from goalrun.relay.upstream import RefusedRequestError, UnansweredError, answer_to, raise_if_failed
from goalrun.sandbox.outlet import ADDRESS, Answer, Head, Request, as_json, refusal
from goalrun.spending import BYTES_PER_TOKEN, Purse, cost_of

AGENT = "agent"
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


@dataclass
class _Call:
    path: str
    body: dict[str, Any]
    request: Request
    hides_usage: bool  # its caller did not ask for the stream's last event
    prompt_estimate: int
    has_begun: bool = False  # its caller has had part of an answer


@dataclass
class _Bill:
    reply_estimate: int = 0
    usage: dict[str, Any] = field(default_factory=dict)

    @property
    def reply_tokens(self) -> int:
        return max(tokens_of(self.usage)[1], self.reply_estimate)


class Relay:
    def __init__(self, desk: Desk, role: str, most_tokens: int | None = None) -> None:
        self._desk, self._endpoint = desk, desk.endpoint
        self._role = role
        self._most_tokens = most_tokens
        self._tokens = self._in_flight = self._answered = 0
        self._complaint: str | None = None
        self._turn = threading.Condition()
        self._closed = threading.Event()
        self.fault: GoalrunError | None = None  # which is none of the caller's doing
        self.outage: str | None = None  # the last one that cost the caller time
        self.is_over_cap = False

    def __call__(self, request: Request) -> Answer:
        path = request.path.removeprefix("/v1")
        if request.method == "GET" and path.startswith("/models"):
            model = {"id": self._endpoint.model.name, "object": "model"}
            return as_json({"object": "list", "data": [model]} if path == "/models" else model)
        if (request.method, path) == ("POST", "/messages/count_tokens"):
            return as_json({"input_tokens": len(request.body) // BYTES_PER_TOKEN})
        if request.method != "POST" or path not in APIS:
            return refusal(404, f"The relay takes POST on /v1{', /v1'.join(APIS)}.")
        return self._answer(path, request)

    def close(self, wait: bool = True) -> None:
        """Calls that the server has in hand are paid for, so it waits for their bills."""
        self._closed.set()
        with self._turn:
            self._turn.wait_for(lambda: not self._in_flight, self._endpoint.reply_seconds * wait)

    @property
    def all_refused(self) -> GoalrunError | None:
        if self._answered or not self._complaint:
            return None
        return EnvironmentFaultError(
            f"The model's server refused every request of the {self._role} ({self._complaint}). "
            "No trial was counted. Mend that, then run this again."
        )

    def _answer(self, path: str, request: Request) -> Answer:
        try:
            if not isinstance(asked := json.loads(request.body), dict):
                raise ValueError
            body = APIS[path].cleaned(asked, self._endpoint.model.name)
            estimate = len(json.dumps(body, allow_nan=False)) // BYTES_PER_TOKEN
        except (ValueError, RecursionError):
            yield from refusal(400, "The body must be one JSON object.")
            return
        except ForbiddenError as error:
            yield from refusal(400, str(error))
            return
        call = _Call(
            path, body, request, APIS[path] is CHAT and not asked.get("stream_options"), estimate
        )
        self.is_over_cap |= bool(self._most_tokens and self._tokens + estimate > self._most_tokens)
        try:
            if not self.is_over_cap and not self.fault:
                yield from self._persist(call)
                return
        except RefusedRequestError as error:
            self._complaint = str(error)
            yield from (Head(error.status), error.body)
            return
        except GoalrunError as error:
            self.fault = self.fault or error
        if call.has_begun:
            return
        # A status on which clients give up. The server's own words could quote the key.
        if self.is_over_cap or isinstance(self.fault, BudgetSpentError):
            yield from refusal(403, "The budget for model calls is spent.")
        else:
            yield from refusal(
                403, "The model's server is not working. This run will not be counted."
            )

    def _persist(self, call: _Call) -> Answer:
        patience, wait = Patience(self._endpoint), 0.0
        while not self._closed.wait(wait):
            try:
                yield from self._attempt(call)
                return
            except OutageError as error:
                self.outage = str(error)
                if call.has_begun and self._role == AGENT:
                    return  # it sees that the stream was cut, and may ask again
                if call.has_begun:
                    raise not_working(error) from None
                wait = patience.wait_after(error)
        if wait:
            raise not_working(self.outage)

    def _attempt(self, call: _Call) -> Answer:
        api, endpoint, purse = APIS[call.path], self._endpoint, self._desk.purse
        wanted = (limit := api.limit_in(call.body)) or endpoint.reply_tokens
        with purse.reserved(endpoint.model, call.prompt_estimate, wanted) as most:
            if most < wanted and most <= thinking_budget(call.body):
                raise purse.spent_error(endpoint.model, call.prompt_estimate)
            is_limited = limit or purse.caps.tokens or purse.caps.dollars
            body = api.limited(call.body, most) if is_limited else call.body
            with (
                self._billed(call) as bill,
                answer_to(endpoint, call.path, body, call.request.headers) as (is_stream, lines),
            ):
                try:
                    yield from (_streamed if is_stream else _whole)(
                        call, lines, bill, most, endpoint
                    )
                finally:
                    # A reply that the cap cut short would give a score that means nothing.
                    if self._role != AGENT and most < wanted and bill.reply_tokens >= most:
                        self.fault = purse.spent_error(endpoint.model, call.prompt_estimate)
                self._answered += 1

    @contextlib.contextmanager
    def _billed(self, call: _Call) -> Iterator[_Bill]:
        """The prompt is charged first, so that it is counted even if this process is killed."""
        bill, model, advance = _Bill(), self._endpoint.model, call.prompt_estimate
        self._charge(advance, 0, cost_of(model, advance, 0), calls=1, estimated=1, in_flight=1)
        is_free = False
        try:
            yield bill
        except (RefusedRequestError, GoalrunError, OutageError) as error:
            is_free = not (call.has_begun or isinstance(error, UnansweredError))
            raise
        finally:
            stated = tokens_of(bill.usage)
            prompt, reply = (0, 0) if is_free else (stated[0] or advance, bill.reply_tokens)
            if (dollars := cost_of(model, prompt, reply, bill.usage.get("cost"))) is not None:
                dollars -= cost_of(model, advance, 0) or 0
            self._charge(
                prompt - advance, reply, dollars, -is_free, -(stated == (prompt, reply)), -1
            )

    def _charge(
        self,
        prompt: int,
        reply: int,
        dollars: float | None,
        calls: int,
        estimated: int,
        in_flight: int,
    ) -> None:
        with self._turn:
            self._tokens += prompt + reply
            self._in_flight += in_flight
            self._turn.notify_all()
            name = self._endpoint.model.name
            self._desk.meter.add(
                Relayed(self._role, name, prompt, reply, dollars, calls, estimated)
            )


def _whole(
    call: _Call, lines: Iterator[bytes], bill: _Bill, most: int, endpoint: Endpoint
) -> Answer:
    whole = b"".join(lines)
    bill.usage = usage_in(answer := _parsed(whole))
    raise_if_failed(answer, endpoint)
    if not tokens_of(bill.usage)[1]:
        bill.reply_estimate = min(most, len(whole) // BYTES_PER_TOKEN)
    call.has_begun = True
    yield from (Head(), whole)


def _streamed(
    call: _Call, lines: Iterator[bytes], bill: _Bill, most: int, endpoint: Endpoint
) -> Answer:
    call.has_begun, size, has_final_usage = True, 0, False
    yield Head(headers={"content-type": "text/event-stream"})
    for line in lines:
        event = _parsed(line[5:]) if line.startswith(b"data:") else {}
        if usage := usage_in(event):
            bill.usage |= usage
            has_final_usage = event.get("type") != "message_start"
        with contextlib.suppress(RefusedRequestError):  # that is for the caller to read
            raise_if_failed(event, endpoint)
        size += text_size(event)
        bill.reply_estimate = 0 if has_final_usage else min(most, size // BYTES_PER_TOKEN)
        if not (usage and call.hides_usage and not event.get("choices")):
            yield line


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
