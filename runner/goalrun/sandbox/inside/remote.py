"""The solution's side of the stand-ins: it imports or runs the real files for the scorer.

Each process of the scorer gets a process of its own here, as it would have had its own imports.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import calls, sharing, wire
from .live import Spawn

Run = Callable[[list[str]], None]  # runs a Python file as the main program


def serve(channel: socket.socket, spawn: Spawn, run: Run) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with contextlib.suppress(ConnectionError):
        while fds := socket.recv_fds(channel, 1, 4)[1]:
            spawn(functools.partial(_attend, fds, spawn, run))
            for fd in fds:
                os.close(fd)


def _attend(fds: list[int], spawn: Spawn, run: Run) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    connection = socket.socket(fileno=fds[0])
    threading.Thread(target=_end_with, args=(connection,), daemon=True).start()
    incoming = connection.makefile("rb")
    with contextlib.suppress(EOFError, ConnectionError):
        if fds[1:]:
            words, files = wire.receive(incoming)
            connection.sendall(wire.encode(_run_script(words, files, fds[1:], spawn, run)))
        while True:
            module, *request = wire.receive(incoming)
            connection.sendall(_answer(module, *request))


def _end_with(connection: socket.socket) -> None:
    """A scorer that gives up on a call has no other way to stop it."""
    watch = select.poll()
    watch.register(connection, select.POLLHUP)
    watch.poll()
    os.killpg(0, signal.SIGKILL)


@functools.cache
def _module(path: str, name: str, _load: int) -> ModuleType:
    """By its own name where it was imported by that, so that it is the one its neighbours get."""
    parts = os.path.splitext(os.path.abspath(path))[0].removesuffix("/__init__").split("/")
    if parts[-len(names := name.split(".")) :] != names:
        return calls.load_module(path)
    sys.path[:0] = [
        it for it in ("/".join(parts[: -len(names)]), os.getcwd()) if it not in sys.path
    ]
    return importlib.import_module(name)


def _answer(module: tuple[str, str, int], name: str, how: str, args: Any, named: Any) -> bytes:
    reply: tuple[str, Any]
    watch = None
    if how == "call and compare":  # which sends both kinds of argument, and then their links
        watch = sharing.Watch(args, named)
        args, named = watch.arguments
    try:
        loaded = _module(*module)
        if how == "load":
            reply = (
                "value",
                [
                    at
                    for at, it in vars(loaded).items()
                    if callable(it) and not isinstance(it, type)
                ],
            )
        elif how.startswith("call"):
            reply = ("value", getattr(loaded, name)(*args, **named))
        elif not hasattr(loaded, name) or isinstance(member := getattr(loaded, name), ModuleType):
            reply = ("missing", None)  # a submodule has a stand-in of its own
        elif isinstance(member, type):
            reply = (
                ("error", _lineage(member)) if issubclass(member, Exception) else ("class", None)
            )
        else:
            reply = ("function", None) if callable(member) else ("value", member)
    except Exception as error:
        reply = (
            "raised",
            (_lineage(type(error)), calls.message_of(error), calls.describe(error)[-4000:]),
        )
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    try:
        return wire.encode(("watched", watch.report(reply)) if watch else reply)
    except wire.WireError as error:
        return wire.encode(("class", None) if how == "offer" else ("stuck", str(error)))


def _lineage(kind: type) -> list[str]:
    """Its name and its parents', down to the first that is built in."""
    names = []
    for base in kind.__mro__:
        if issubclass(base, Exception):
            names.append(base.__name__)
            if base.__module__ == "builtins":
                break
    return names


def _run_script(
    words: list[str], files: dict[str, bytes | None], stdio: list[int], spawn: Spawn, run: Run
) -> tuple[int, dict[str, bytes]]:
    """Its exit status, and the files that it was given to fill."""
    for path, data in files.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if data is not None:
            with open(path, "wb") as file:
                file.write(data)

    def start() -> None:
        for number, fd in enumerate(stdio):
            os.dup2(fd, number)
        run(words)

    pid = spawn(start)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    for fd in stdio:
        with socket.socket(fileno=fd) as stream, contextlib.suppress(OSError):
            stream.shutdown(socket.SHUT_WR)
    written = {}
    for path, data in files.items():
        if not data and os.path.isfile(path):
            with open(path, "rb") as result:
                written[path] = result.read(wire.MAX_BYTES + 1)  # refused whole, never cut short
    return status, written
