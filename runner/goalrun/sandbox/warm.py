"""The controller's end of the conversation with a worker, whatever carries the bytes."""

import contextlib
import io
import os
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from goalrun.errors import EnvironmentFaultError
from goalrun.sandbox.base import (
    LOG_TAIL,
    MAX_OUT_FILES,
    MAX_OUT_PATH,
    PACKAGES_DIR,
    Job,
    Layout,
    LimitName,
    Outcome,
    SandboxLostError,
)
from goalrun.storage.trees import create_readable
from goalrun.text import clip

_START_SECONDS = 120
# The worker enforces a job's time limit. This is for a worker that has stopped answering.
_GRACE_SECONDS = 30


class _Ready(msgspec.Struct, tag="ready"):
    pass


class _File(msgspec.Struct, tag="file"):
    path: str
    size: int


class _Ended(msgspec.Struct, tag="ended"):
    status: int
    limit: LimitName | None
    problem: str | None
    seconds: float
    reusable: bool
    sizes: tuple[int, int]


class _Printed(msgspec.Struct, tag="printed"):
    data: bytes


class _Asked(msgspec.Struct, tag="asked"):
    connection: int
    data: bytes


_decode = msgspec.json.Decoder(_Ready | _File | _Ended | _Printed | _Asked).decode


class WarmSandbox:
    def __init__(
        self,
        layout: Layout,
        connection: socket.socket,
        replies: io.BufferedIOBase,
        last_words: Callable[[], bytes],
        destroy: Callable[[], None],
    ) -> None:
        self._layout = layout
        self._sending = threading.Lock()
        self._connection = connection
        self._replies = replies
        self._last_words = last_words
        self._destroy = destroy
        self.reusable = True
        link = layout.link and ("listen" if layout.leads_link else "connect")
        setup = {
            "limits": layout.limits,
            "scratch": layout.scratch,
            "max_files": MAX_OUT_FILES,
            "max_path": MAX_OUT_PATH,
            "keep_stdout": layout.keep_stdout,
            "keep_stderr": LOG_TAIL,
            "link": link,
            "programs": [f"{PACKAGES_DIR}/bin"] if layout.packages else [],
            "streams_output": bool(layout.on_output),
            "tunnel": bool(layout.outlet),
        }
        with contextlib.suppress(OSError):  # wait_until_ready() says why
            self._send(setup, _START_SECONDS)

    def wait_until_ready(self) -> None:
        try:
            with self._guard():
                _decode(self._replies.readline())
        except SandboxLostError as error:
            raise EnvironmentFaultError(
                f"A sandbox did not start. {error}\nNothing was counted. Check the machine with "
                "`goalrun doctor`, then run this again."
            ) from None

    def begin(self, job: Job) -> None:
        with self._guard():
            self._send(job, job.seconds + _GRACE_SECONDS)

    def finish(self, out: Path | None = None) -> Outcome:
        with self._taking_requests() as take:
            while not isinstance(message := self._next_message(), _Ended):
                if isinstance(message, _Asked):
                    assert take
                    take(message.connection, message.data)
                elif isinstance(message, _Printed):
                    assert self._layout.on_output
                    self._layout.on_output(message.data)
                else:
                    assert isinstance(message, _File) and out
                    self._receive_file(message, out)
        self.reusable = message.reusable
        stdout, stderr = map(self._read, message.sizes)
        return Outcome(
            message.status, message.limit, message.problem, stdout, stderr, message.seconds
        )

    def interrupt(self) -> None:
        self.reusable = False
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        self._replies.close()
        self._connection.close()
        self._destroy()

    def _next_message(self) -> object:
        with self._guard():
            return _decode(self._replies.readline())

    @contextlib.contextmanager
    def _taking_requests(self) -> Iterator[Callable[[int, bytes], None] | None]:
        if not (outlet := self._layout.outlet):
            yield None
            return
        from goalrun.sandbox.outlet import Switchboard

        board = Switchboard(outlet, lambda to, data: self._send({"connection": to, "data": data}))
        try:
            yield board.receive
        finally:
            board.end()

    def _send(self, message: object, patience: float | None = None) -> None:
        with self._sending:
            if patience:
                self._connection.settimeout(patience)
            self._connection.sendall(msgspec.json.encode(message) + b"\n")

    def _receive_file(self, file: _File, out: Path) -> None:
        path = Path(os.fsdecode(bytes.fromhex(file.path)))
        if path.is_absolute() or ".." in path.parts:
            raise SandboxLostError("The sandbox's worker sent a path outside out/.")
        with create_readable(out / path) as copy:
            for start in range(0, file.size, 2**20):
                copy.write(self._read(min(2**20, file.size - start)))

    def _read(self, size: int) -> bytes:
        with self._guard():
            data = self._replies.read(size)
            if len(data) < size:
                raise EOFError
        return data

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, msgspec.DecodeError):
            self.reusable = False
            said = clip(self._last_words().decode(errors="replace").strip(), 1000)
            raise SandboxLostError(
                "The sandbox stopped answering" + (f": {said}" if said else ".")
            ) from None
