"""A job's one way out: a loopback port whose connections travel over the worker's own stdio.

Nothing here blocks on the job, so a job that stops reading cannot stop the watch on its limits.
"""

from __future__ import annotations

import base64
import itertools
import socket
from collections.abc import Callable
from typing import Any

PORT = 65001  # above the range from which clients get theirs
_MOST_CONNECTIONS = 32


class _Connection:
    def __init__(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.peer = peer
        self.unsent = bytearray()
        self.is_reading = True
        self.is_answered = False


class Tunnel:
    def __init__(self, send: Callable[[dict[str, Any]], None]) -> None:
        self._send = send
        self._listener = socket.create_server(("127.0.0.1", PORT), backlog=256)
        self._numbers = itertools.count()
        # Only the controller ends one, so the cap also bounds the calls that it has in hand.
        self._open: dict[int, _Connection] = {}

    def readers(self) -> list[socket.socket]:
        accepting = [self._listener] * (len(self._open) < _MOST_CONNECTIONS)
        return accepting + [it.peer for it in self._open.values() if it.is_reading]

    def writers(self) -> list[socket.socket]:
        return [it.peer for it in self._open.values() if it.unsent]

    def deliver(self, frame: dict[str, Any]) -> None:
        """No data means that the answer is complete."""
        if connection := self._open.get(frame["connection"]):
            connection.unsent += base64.b64decode(frame["data"])
            connection.is_answered = not frame["data"]

    def serve(self, readable: list[Any]) -> None:
        if self._listener in readable:
            self._open[next(self._numbers)] = _Connection(self._listener.accept()[0])
        for number, connection in list(self._open.items()):
            if connection.peer in readable:
                self._read(number, connection)
            try:
                if connection.unsent:
                    del connection.unsent[: connection.peer.send(connection.unsent)]
            except BlockingIOError:
                pass
            except OSError:
                connection.unsent.clear()
            if connection.is_answered and not connection.unsent:
                self._open.pop(number).peer.close()

    def hang_up(self) -> None:
        while self._open:
            self._open.popitem()[1].peer.close()

    def _read(self, number: int, connection: _Connection) -> None:
        try:
            data = connection.peer.recv(2**18)
        except OSError:
            data = b""
        connection.is_reading = bool(data)
        self._send({"type": "asked", "connection": number, "data": base64.b64encode(data).decode()})
