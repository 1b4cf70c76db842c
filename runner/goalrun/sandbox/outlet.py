"""The controller's end of a sandbox's tunnel: HTTP requests in, answers out, and no socket."""

import contextlib
import json
import threading
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field

import h11

from goalrun.sandbox.inside.tunnel import PORT

ADDRESS = f"http://127.0.0.1:{PORT}"
MAX_REQUEST = 16 * 2**20


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Head:
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "application/json"})


Answer = Generator[Head | bytes, None, None]  # a head, then the body as it comes
Outlet = Callable[[Request], Answer]


def as_json(value: object, status: int = 200) -> Answer:
    yield Head(status)
    yield json.dumps(value).encode()


def refusal(status: int, message: str) -> Answer:
    """In a shape that OpenAI's and Anthropic's clients both read."""
    error = {"type": "invalid_request_error", "message": message}
    return as_json({"type": "error", "error": error}, status)


@dataclass
class _Exchange:
    parser: h11.Connection = field(default_factory=lambda: h11.Connection(h11.SERVER))
    head: h11.Request | None = None
    body: bytearray = field(default_factory=bytearray)
    size: int = 0


class Switchboard:
    """For one job. Each connection carries one request, which is answered on a thread."""

    def __init__(self, outlet: Outlet, send: Callable[[int, bytes], None]) -> None:
        self._outlet = outlet
        self._send = send
        self._incoming: dict[int, _Exchange] = {}
        self._taken: set[int] = set()
        self._has_ended = False

    def receive(self, connection: int, data: bytes) -> None:
        if connection in self._taken:
            return
        exchange = self._incoming.setdefault(connection, _Exchange())
        if answer := self._parse(exchange, data):
            self._taken.add(connection)
            del self._incoming[connection]
            threading.Thread(target=self._answer, args=(connection, answer), daemon=True).start()

    def end(self) -> None:
        """Answers that are under way are cut short."""
        self._has_ended = True

    def _parse(self, exchange: _Exchange, data: bytes) -> Answer | None:
        exchange.size += len(data)
        exchange.parser.receive_data(data)
        try:
            while (event := exchange.parser.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Request):
                    exchange.head = event
                elif isinstance(event, h11.Data):
                    # A larger one is read to its end, or its sender would not hear why.
                    exchange.body += event.data if exchange.size <= MAX_REQUEST else b""
                elif exchange.size > MAX_REQUEST:
                    return refusal(413, f"A request may be {MAX_REQUEST // 2**20} MiB at most.")
                else:
                    return self._outlet(_request(exchange)) if exchange.head else refusal(400, "")
        except h11.RemoteProtocolError:
            return refusal(400, "This port speaks plain HTTP.")
        return None

    def _answer(self, connection: int, answer: Answer) -> None:
        # With no length, the end of the connection is the end of the body.
        with contextlib.suppress(OSError), contextlib.closing(answer):
            try:
                for part in answer:
                    if self._has_ended:
                        return
                    if part:
                        self._send(connection, _encoded(part) if isinstance(part, Head) else part)
            finally:
                if not self._has_ended:
                    self._send(connection, b"")


def _request(exchange: _Exchange) -> Request:
    head = exchange.head
    assert head
    headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
    path = head.target.decode().partition("?")[0]
    return Request(head.method.decode(), path, headers, bytes(exchange.body))


def _encoded(head: Head) -> bytes:
    fields = "".join(f"{name}: {value}\r\n" for name, value in head.headers.items())
    return f"HTTP/1.1 {head.status} \r\n{fields}connection: close\r\n\r\n".encode()
