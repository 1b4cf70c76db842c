"""The live contract: the scorer talks to a running solution, over its stdio or over a port.

Neither sandbox has a network. For a port, each side relays its own loopback over the channel.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from .calls import SOLUTION_AT_FAULT, Turn

Spawn = Callable[[Callable[[], None]], int]  # forks, runs the function there, returns the pid


class RunningSolution:
    """What a scoring function gets."""

    def __init__(self, channel: socket.socket, port: int | None) -> None:
        self.port = port
        self.url = f"http://127.0.0.1:{port}" if port else None
        self._turn = Turn(channel)
        if not port:
            self.stdin = channel.makefile("w", 1, encoding="utf-8")
            self.stdout = channel.makefile("r", encoding="utf-8", errors="replace")

    def ask(self, line: str) -> str:
        """Sends one line, and returns the line that answers it."""
        str.encode(line)  # what cannot be sent must not count as a call that was given up

        def exchange() -> str:
            self.stdin.write(line + "\n")
            self.stdin.flush()
            return self.stdout.readline()

        answer: str = self._turn.take(exchange)
        if not answer:
            raise EOFError("the solution exited before it answered")
        return answer.rstrip("\r\n")


def _status(pid: int, flags: int = os.WNOHANG) -> int | None:
    ended, status = os.waitpid(pid, flags)
    code = os.waitstatus_to_exitcode(status) if ended else None
    return 128 - code if code and code < 0 else code


def _hung_up(channel: socket.socket, milliseconds: int) -> bool:
    watch = select.poll()
    watch.register(channel, select.POLLHUP)
    return bool(watch.poll(milliseconds))


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _relay(connection: socket.socket, link: socket.socket) -> None:
    def both_ways() -> None:
        with connection, link:
            back = threading.Thread(target=_copy, args=(link, connection), daemon=True)
            back.start()
            _copy(connection, link)
            back.join()

    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=both_ways, daemon=True).start()


def _connect(port: int) -> socket.socket | None:
    try:
        return socket.create_connection(("127.0.0.1", port))
    except OSError:
        return None


def serve_stdio(start: Callable[[], None], spawn: Spawn, channel: socket.socket) -> NoReturn:
    def on_the_channel() -> None:
        os.dup2(channel.fileno(), 0)
        os.dup2(channel.fileno(), 1)
        os.environ["PYTHONUNBUFFERED"] = "1"
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        start()

    pid = spawn(on_the_channel)
    while not _hung_up(channel, 2):
        if (status := _status(pid)) is not None:
            sys.exit(0 if _hung_up(channel, 0) else status)
    sys.exit(0)


def serve_port(
    start: Callable[[], None], spawn: Spawn, channel: socket.socket, port: int
) -> NoReturn:
    pid, listening = spawn(start), False
    while (status := _status(pid)) is None:
        if _hung_up(channel, 0 if listening else 5):
            sys.exit(0)
        if not listening and (knock := _connect(port)):
            knock.close()
            channel.sendall(b".")
            listening = True
        elif listening and select.select([channel], [], [], 0.02)[0]:
            for fd in socket.recv_fds(channel, 1, 1)[1]:
                link = socket.socket(fileno=fd)
                if connection := _connect(port):
                    _relay(connection, link)
                else:
                    link.close()
    print(f"The service on port {port} ended before the scorer had finished.", file=sys.stderr)
    sys.exit(status or 1)


def score_over_port(
    start: Callable[[], None], spawn: Spawn, channel: socket.socket, port: int
) -> NoReturn:
    """Starts the scorer once the service is listening."""
    listener = socket.create_server(("127.0.0.1", port), backlog=128)
    if not channel.recv(1):
        print(f"it never listened on port {port}", flush=True)
        sys.exit(SOLUTION_AT_FAULT)
    pid = spawn(start)

    def accept() -> None:
        while True:
            connection, _ = listener.accept()
            # A socket pair, not the connection: that would be a way into this side's loopback.
            ours, theirs = socket.socketpair()
            with theirs, contextlib.suppress(OSError):
                socket.send_fds(channel, [b"."], [theirs.fileno()])
            _relay(connection, ours)

    threading.Thread(target=accept, daemon=True).start()
    sys.exit(_status(pid, 0))
