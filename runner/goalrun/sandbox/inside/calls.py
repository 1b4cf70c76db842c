"""The calls contract: the scorer holds a stand-in, and the solution answers from its own sandbox."""

from __future__ import annotations

import _thread
import builtins
import contextlib
import functools
import importlib.util
import json
import mmap
import os
import signal
import socket
import sys
import traceback
import warnings
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any, BinaryIO, NoReturn

from . import wire

# The scorer's exit status when its stdout holds the solution's fault in place of a score line.
SOLUTION_AT_FAULT = 86


class SolutionError(Exception):
    """The solution raised. A scorer may catch this and mark the case as failed."""

    report = ""  # the solution's traceback


_prepared: dict[str, tuple[ModuleType, list[str], CodeType | None]] = {}


def prepare(path: str, is_frozen: bool) -> None:
    """An empty module, of which each fork gets its own copy. A frozen file is compiled too."""
    if path in _prepared:
        return
    folder, name = os.path.split(os.path.splitext(os.path.abspath(path))[0])
    if name == "__init__":
        folder, name = os.path.split(folder)
    spec, code = importlib.util.spec_from_file_location(name, path), None
    assert spec
    if is_frozen:
        with contextlib.suppress(Exception), warnings.catch_warnings():  # the job will report it
            warnings.simplefilter("error")
            code = _compiled(path, spec.origin)
    _prepared[path] = importlib.util.module_from_spec(spec), [folder, os.getcwd()], code


def _compiled(path: str, shown: str | None) -> CodeType:
    with open(path, "rb", buffering=0) as source:
        return compile(source.read(), shown or path, "exec", dont_inherit=True)


def load_module(path: str) -> ModuleType:
    prepare(path, is_frozen=False)
    module, folders, code = _prepared.pop(path)
    sys.path[:0] = folders
    sys.modules.setdefault(module.__name__, module)
    exec(code or _compiled(path, module.__file__), vars(module))
    return module


def describe(error: BaseException) -> str:
    """The traceback without this worker's own frames."""
    report = traceback.TracebackException.from_exception(error)
    own = (os.path.dirname(__file__), "<frozen")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(own)]
    return "".join(report.format())


def message_of(error: Exception) -> str:
    """What, as its one argument, would give a like error. str() puts quotes round a KeyError's."""
    is_plain = isinstance(error, KeyError) and list(map(type, error.args)) == [str]
    return str(error.args[0] if is_plain else error)[:4000]


def built_in_error(name: str) -> type[Exception] | None:
    """One that can be raised in the scorer with only a message."""
    kind = UnicodeError if name.startswith("Unicode") else getattr(builtins, name, None)
    # StopIteration would quietly end a scorer's map() and so drop the remaining cases.
    is_usable = not name.startswith(("Stop", "ExceptionGroup"))
    return kind if is_usable and isinstance(kind, type) and issubclass(kind, Exception) else None


def _reader(channel: socket.socket) -> BinaryIO:
    return open(channel.fileno(), "rb", closefd=False)  # makefile() is Python, and far dearer


def answer_calls(path: str, channel: socket.socket) -> None:
    """The solution's side: answers until the scorer hangs up."""
    module = load_module(path)
    incoming = _reader(channel)
    with contextlib.suppress(EOFError, ConnectionError):
        channel.sendall(wire.encode(("ready", None)))
        while True:
            channel.sendall(_answer(module, *wire.receive(incoming)))


def _answer(module: ModuleType, name: str, how: str, args: Any, named: Any) -> bytes:
    reply: tuple[str, Any]
    try:
        if how == "set":
            setattr(module, name, args)
        member = getattr(module, name)
        if how == "call":
            reply = ("value", member(*args, **named))
        elif how == "map":
            reply = ("value", [member(*row) for row in zip(*args)])
        else:
            reply = ("function", None) if callable(member) else ("value", member)
    except Exception as error:
        kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        reply = ("raised", (kind.__name__, message_of(error), describe(error)[-4000:]))
    try:
        return wire.encode(reply)
    except wire.WireError as error:
        return wire.encode(("raised", ("TypeError", said := f"{name}: {error}", said)))


@functools.cache
def _error_type(name: str) -> type[SolutionError]:
    """Also the built-in type, so that a scorer's `except ValueError` works as it would unwalled."""
    kind = built_in_error(name)
    return type(name, (SolutionError, kind), {}) if kind else SolutionError


class AbandonedError(Exception):
    pass


class Turn:
    """One exchange at a time among the scorer's threads and forks, or they get each other's answers."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._threads = channel, _thread.allocate_lock()
        self._is_unanswered: bytearray | mmap.mmap = bytearray(1)
        self._has_forked = False
        done = self._threads.release
        os.register_at_fork(before=self._before_fork, after_in_parent=done, after_in_child=done)

    def _before_fork(self) -> None:
        self._threads.acquire()
        if not self._has_forked:
            shared = mmap.mmap(-1, 1)
            shared[0] = self._is_unanswered[0]
            self._is_unanswered, self._has_forked = shared, True

    def take(self, exchange: Callable[[], Any]) -> Any:
        with self._threads:
            try:
                if self._has_forked:
                    os.lockf(self._channel.fileno(), os.F_LOCK, 0)
                if self._is_unanswered[0]:  # an alarm or a kill came first, and the answer may yet
                    raise AbandonedError("the scorer gave up on a call, which cannot be stopped")
                self._is_unanswered[0] = True
                answer = exchange()
                self._is_unanswered[0] = False
                return answer
            finally:
                if self._has_forked:
                    os.lockf(self._channel.fileno(), os.F_ULOCK, 0)


class _Caller:
    """The scorer's end of the channel. Everything that it reads is untrusted."""

    def __init__(self, channel: socket.socket, result_fd: int) -> None:
        self._channel = channel
        self._incoming = _reader(channel)
        self._result_fd = result_fd
        self._turn, self._pid = Turn(channel), os.getpid()
        self._exchange(b"")

    def ask(self, name: str, how: str, args: Any = None, named: Any = None) -> tuple[str, Any]:
        kind, value = self._exchange(wire.encode((name, how, args, named)))
        if kind == "raised":
            if not (type(value) is tuple and list(map(type, value)) == [str, str, str]):
                self.blame("it sent a malformed reply")
            error = _error_type(value[0])(value[1])
            error.report = value[2]
            raise error
        if how == "map" and not (type(value) is list and len(value) == min(map(len, args))):
            self.blame("it did not answer every call")
        return kind, value

    def _exchange(self, request: bytes) -> tuple[str, Any]:
        def exchange() -> Any:
            self._channel.sendall(request)
            return wire.receive(self._incoming)

        try:
            reply = self._turn.take(exchange)
        except (EOFError, ConnectionError):
            self.blame("it exited before the scorer had finished")
        except (wire.WireError, AbandonedError) as error:
            self.blame(str(error))
        if not (type(reply) is tuple and len(reply) == 2 and type(reply[0]) is str):
            self.blame("it sent a malformed reply")
        return reply

    def blame(self, reason: str) -> NoReturn:
        """Ends the scorer outright, so that no `except` can turn a dead solution into a score."""
        os.write(self._result_fd, reason[-4000:].encode(errors="replace"))
        if os.getpid() != self._pid:
            os.kill(self._pid, signal.SIGKILL)
        os._exit(SOLUTION_AT_FAULT)


class RemoteFunction:
    def __init__(self, caller: _Caller, name: str) -> None:
        self._caller = caller
        self.__name__ = name

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self._caller.ask(self.__name__, "call", args, named)[1]

    def map(self, *columns: Any) -> list[Any]:
        """As `list(map(function, *columns))`, in one crossing. The solution gets all at once."""
        results: list[Any] = self._caller.ask(self.__name__, "map", list(map(list, columns)))[1]
        return results


class RemoteModule:
    """Stands for the solution's module in the scorer's sandbox."""

    def __init__(self, caller: _Caller) -> None:
        vars(self)["_RemoteModule__caller"] = caller

    def __setattr__(self, name: str, value: Any) -> None:
        if callable(value):  # a function cannot cross, and only wraps the scorer's own calls
            vars(self)[name] = value
        else:
            vars(self).pop(name, None)
            self.__caller.ask(name, "set", value)

    def __getattr__(self, name: str) -> Any:
        kind, value = self.__caller.ask(name, "get")
        if kind == "function":
            value = self.__dict__[name] = RemoteFunction(self.__caller, name)
        return value


def score(path: str, function: str, solution: object) -> None:
    """The scorer's side. `solution` is the channel, a live process, or with no wall a path."""
    result_fd = os.dup(1)
    os.dup2(2, 1)  # what the scorer prints is its log, not its result
    scorer = getattr(load_module(path), function)
    if isinstance(solution, socket.socket):
        caller = _Caller(solution, result_fd)
        try:
            line = scorer(RemoteModule(caller))
        except SolutionError as error:
            caller.blame(f"it raised an exception\n{error.report}")
    else:
        line = scorer(load_module(solution) if isinstance(solution, str) else solution)
    with open(result_fd, "wb") as result:
        result.write((line if isinstance(line, str) else json.dumps(line, default=_plain)).encode())


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"the score line holds a {type(value).__name__}, which is not JSON")
