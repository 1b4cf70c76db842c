"""The scorer's side of the stand-ins: files that look like the solution's, and hold none of its code.

Everything that comes back is untrusted. What could not cross is noted in a file, where no `except`
in the harness can hide it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from . import sharing, wire
from .calls import SOLUTION_AT_FAULT, built_in_error
from .live import Spawn

NOTES = "/tmp/.goalrun"
CANNOT_CROSS = (
    "Only plain data crosses the wall. If the harness needs more, set `wall: false` in goal.md"
)
RAISED = b"\n\0raised\0"  # follows the harness's output, with the solution's first exception
_DOOR = f"{NOTES}/door"
_loads = itertools.count()


def host(start: Callable[[], None], spawn: Spawn, channel: socket.socket) -> NoReturn:
    """Runs the scoring command, and passes each of its processes' connections across."""
    os.mkdir(NOTES)
    door = socket.socket(socket.AF_UNIX)
    door.bind(_DOOR)
    door.listen(128)
    os.environ["GOALRUN_STDOUT"] = str(os.fstat(1).st_ino)

    def without_the_channel() -> None:
        channel.close()
        start()

    pid = spawn(without_the_channel)

    def admit() -> None:
        while True:
            with door.accept()[0] as connection, contextlib.suppress(OSError):
                fds = socket.recv_fds(connection, 1, 4)[1]
                socket.send_fds(channel, [b"."], fds)
                for fd in fds:
                    os.close(fd)

    threading.Thread(target=admit, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if os.path.exists(f"{NOTES}/stuck"):
        with open(f"{NOTES}/stuck", "rb") as note:
            os.write(1, b"\0" + note.read(4000).replace(b"\0", b""))
        sys.exit(SOLUTION_AT_FAULT)
    if status == 0:
        os.write(1, RAISED)  # always, so that the last one is never the solution's text, echoed
        with contextlib.suppress(FileNotFoundError), open(f"{NOTES}/raised", "rb") as note:
            os.write(1, note.read(4000).replace(b"\0", b"") + b"\n")
    sys.exit(status if status >= 0 else 128 - status)


def _note(name: str, text: str = "") -> None:
    """The first stands."""
    with contextlib.suppress(FileExistsError), open(f"{NOTES}/{name}", "xb") as note:
        note.write(text.encode(errors="replace"))


def _give_up(reason: str) -> NoReturn:
    _note("stuck", reason)
    raise RuntimeError(reason)


class _Line:
    def __init__(self, stdio: list[socket.socket] | None = None) -> None:
        self.pid = os.getpid()
        self.turn = threading.Lock()
        self.socket, theirs = socket.socketpair()
        with socket.socket(socket.AF_UNIX) as door, theirs:
            door.connect(_DOOR)
            socket.send_fds(door, [b"."], [it.fileno() for it in (theirs, *(stdio or ()))])
        self._incoming = self.socket.makefile("rb")

    def exchange(self, request: object) -> tuple[Any, Any]:
        try:
            data = wire.encode(request)
        except wire.WireError as error:
            _give_up(f"in the harness's arguments, {error}. {CANNOT_CROSS}")
        with self.turn:
            try:
                self.socket.sendall(data)
                reply = wire.receive(self._incoming)
            except (EOFError, ConnectionError):
                _give_up("it exited in the middle of a call")
            except wire.WireError as error:
                _give_up(str(error))
            except BaseException:  # such as the harness's own alarm; the answer would come late
                self.pid = 0
                self.socket.shutdown(socket.SHUT_RDWR)
                raise
        if not (type(reply) is tuple and len(reply) == 2):
            _give_up("it sent a malformed reply")
        return reply


_line: _Line | None = None


def _ask(
    module: tuple[str, str, int], name: str, how: str, args: Any = (), named: Any = None
) -> tuple[Any, Any]:
    global _line
    if not _line or _line.pid != os.getpid():
        _line = _Line()
    if how == "call and compare":
        return _call_and_compare(_line, module, name, (args, named))
    return _checked(name, *_line.exchange((module, name, how, args, named)))


def _call_and_compare(
    line: _Line, module: tuple[str, str, int], name: str, arguments: Any
) -> tuple[Any, Any]:
    parts = sharing.Parts()
    try:
        links = parts.links_in(arguments)
    except RecursionError:
        links = {}  # sending it says why
    kind, value = line.exchange((module, name, "call and compare", arguments, links))
    if kind == "watched":
        try:
            kind, value = parts.carry_over(*value)
        except (TypeError, ValueError, LookupError, AttributeError):
            _give_up(f"{name} changed an argument in a way that cannot be copied. {CANNOT_CROSS}")
    return _checked(name, kind, value)


def _checked(name: str, kind: Any, value: Any) -> tuple[Any, Any]:
    if kind == "stuck":
        _give_up(f"{name}: {value}. {CANNOT_CROSS}")
    if kind == "raised":
        if not (type(value) is tuple and list(map(type, value)) == [list, str, str]):
            _give_up("it sent a malformed reply")
        _note("raised", value[2])
        raise _error_type(tuple(map(str, value[0][-20:])))(value[1])
    return kind, value


@functools.cache
def _error_type(lineage: tuple[str, ...]) -> type[Exception]:
    """A likeness of the solution's exception, which has its names and none of its behaviour."""
    if lineage[1:]:
        name = lineage[0] if lineage[0].isidentifier() else "SolutionError"
        return type(name, (_error_type(lineage[1:]),), {})
    return built_in_error("".join(lineage)) or RuntimeError


class _Function:
    def __init__(self, module: tuple[str, str, int], name: str) -> None:
        self._module, self.__name__ = module, name

    def __call__(self, *args: Any, **named: Any) -> Any:
        # Not by default: the solution could rewrite the problem that its answer is checked against.
        how = "call and compare" if os.environ.get("GOALRUN_COPY_BACK") else "call"
        return _ask(self._module, self.__name__, how, args, named)[1]


class _Unusable(type):
    """What `import *` gives for a class or an object, which the harness may never use."""

    def _refuse(cls, *args: Any, **named: Any) -> NoReturn:
        _give_up(f"the harness uses its class or object {cls.__name__}. {CANNOT_CROSS}")

    __call__ = __instancecheck__ = __getitem__ = __iter__ = _refuse

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith(("_", "pytest")):  # a test runner is looking it over
            raise AttributeError(name)
        cls._refuse()

    def __init__(cls, name: str, bases: tuple[type, ...], members: object) -> None:
        if bases:
            cls._refuse()


def become(namespace: dict[str, Any], path: str, public: list[str]) -> None:
    """All that a stand-in does when it is imported, run or executed. `public` are the baseline's names."""
    if (name := namespace.get("__name__", "")) == "__main__":
        sys.exit(_run_as_script(path))
    module = (path, name, next(_loads))
    found = _ask(module, "", "load")[1]
    functions = [it for it in found if type(it) is str] if type(found) is list else []

    def member(name: str, how: str = "get") -> Any:
        if name == "__all__":
            for it in public:
                with contextlib.suppress(AttributeError):
                    namespace[it] = namespace[it] if it in namespace else member(it, "offer")
            return [it for it in public if it in namespace and not it.startswith("_")]
        # The import system and test runners look for these, and would obey them.
        if name.startswith(("__", "pytest_", "_pytest")) and name != "__version__":
            raise AttributeError(name)
        kind, value = _ask(module, name, how)
        if kind == "class" and how == "offer":
            return _Unusable(name, (), {})
        if kind == "class":
            _give_up(f"the harness uses its class {name}. {CANNOT_CROSS}")
        if kind == "missing":
            raise AttributeError(f"module {module[1]!r} has no attribute {name!r}")
        if kind == "error" and type(value) is list:
            return _error_type(tuple(map(str, value[-20:])))
        return _Function(module, name) if kind == "function" else value

    namespace["__getattr__"] = member
    # For `import *` and exec(). A new name could replace one of the harness's own.
    namespace.update({it: _Function(module, it) for it in public if it in functions})


def _run_as_script(path: str) -> int:
    """With the caller's streams, and copies of the files in /tmp that its arguments name."""
    given = [os.path.normpath(it.rpartition("=")[2]) for it in sys.argv[1:]]
    files: dict[str, bytes | None] = {}
    for name in given:
        if name.startswith("/tmp/") and not os.path.isdir(name):
            files[name] = None
            with contextlib.suppress(FileNotFoundError), open(name, "rb") as file:
                files[name] = file.read()
    ours, theirs = map(list, zip(*(socket.socketpair() for _ in range(3))))
    line = _Line(theirs)
    for it in theirs:
        it.close()
    # Where the harness has not taken the program's output, that must not pass for a score line.
    out = 2 if str(os.fstat(1).st_ino) == os.environ.get("GOALRUN_STDOUT") else 1
    routes = [(0, ours[0].fileno()), (ours[1].fileno(), out), (ours[2].fileno(), 2)]
    pumps = [threading.Thread(target=_pump, args=it, daemon=True) for it in routes]
    for pump in pumps:
        pump.start()
    status, written = line.exchange(([path, *sys.argv[1:]], files))
    if type(status) is not int or type(written) is not dict:
        _give_up("it sent a malformed reply")
    for pump in pumps[1:]:
        pump.join()
    for name, before in files.items():
        if (
            not before and type(written.get(name)) is bytes
        ):  # never over one of the harness's inputs
            with open(name, "wb") as result:
                result.write(written[name])
    if status:
        _note("raised", f"it exited with status {status}")
    return status if status >= 0 else 128 - status


def _pump(source: int, target: int) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(source, 65536):
            while data:
                data = data[os.write(target, data) :]
    if source == 0:
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(target)) as stream:
            stream.shutdown(socket.SHUT_WR)
