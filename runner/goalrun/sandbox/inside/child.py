"""What a job's process does between the fork and its exit."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import contextlib
import functools
import gc
import importlib
import io
import os
import re
import shlex
import signal
import socket
import sys
import types
from collections.abc import Callable
from typing import Any

from . import calls, upkeep

_SOLUTION_FD = 3  # where a scoring command finds a live solution's stdin and stdout
_CALLING = ("answer", "score")  # jobs whose results never go through a file
_PLAIN_SCRIPT = re.compile(r"python3? +[\w./][\w./-]*\.py( +[\w./=,:@+-]+)*", re.ASCII)

_variables: dict[str, str] = {}  # the last job's


def prepare(job: dict[str, Any]) -> None:
    """In the worker, where it costs less than in a fork. None of it comes from a solution's files."""
    is_plain = job["kind"] in _CALLING or not job["linked"]
    own = [] if is_plain and not job["live"] else ["live", "remote", "stand_ins"]
    for name in (*job["preload"], *(f"{__package__}.{it}" for it in own)):
        _import_once(name)
    if job["kind"] in _CALLING:
        calls.prepare(job["target"].strip(), is_frozen=job["kind"] == "score")
    if job["env"] != _variables:
        while _variables:
            del os.environ[_variables.popitem()[0]]
        _variables.update(job["env"])
        os.environ.update(_variables)


@functools.cache
def _import_once(name: str) -> None:
    with contextlib.suppress(ImportError):
        importlib.import_module(name)


def start(job: dict[str, Any], stdout: int, stderr: int, channel: socket.socket | None) -> int:
    """Forks the job. A fork copies each page that it touches, so its common path is kept plain."""
    proc, dev = upkeep.held("/proc"), upkeep.held("/dev")
    last_fd = max(map(int, os.listdir(upkeep.held("/proc/self/fd"))))

    def work() -> None:
        _detach(stdout, stderr, proc, dev)
        # Drops every way to reach the controller or the other worker.
        kept = channel.fileno() if channel else 2
        os.closerange(3, kept)
        os.closerange(kept + 1, last_fd + 1)
        _dispatch(job, channel)

    return _spawn(work, leaves_files=job["kind"] not in _CALLING)


def _spawn(work: Callable[[], None], leaves_files: bool = True) -> int:
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = _status_of(work)
        _finalise(leaves_files)
    finally:
        os._exit(status)


def _detach(stdout: int, stderr: int, proc: int, dev: int) -> None:
    os.dup2(nothing := os.open("null", os.O_RDONLY, dir_fd=dev), 0)
    os.close(nothing)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    os.setsid()
    upkeep.set_dumpable(True)
    # When memory runs out, the kernel should choose the job and not the worker.
    try:
        preference = os.open("self/oom_score_adj", os.O_WRONLY, dir_fd=proc)
        try:
            os.write(preference, b"1000")
        finally:
            os.close(preference)
    except OSError:
        pass
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    if "numpy.random" in sys.modules:
        # Every fork would otherwise draw the same numbers, and luck would seem to repeat.
        sys.modules["numpy.random"].seed()


def _dispatch(job: dict[str, Any], channel: socket.socket | None) -> None:
    kind, target = job["kind"], job["target"].strip()
    if kind == "answer" and channel:
        calls.answer_calls(target, channel)
    elif kind == "score" and not (channel and job["live"]):
        calls.score(target, job["function"], channel or job["module"])
    elif channel:
        _run_linked(job, target, channel)
    else:
        _run_command(target)


def _run_linked(job: dict[str, Any], target: str, channel: socket.socket) -> None:
    from . import live, remote, stand_ins  # late, since they make every fork dearer

    kind, port = job["kind"], job["port"]
    start = functools.partial(_run_command, target)
    if kind == "score":
        solution = live.RunningSolution(channel, port)
        start = functools.partial(calls.score, target, job["function"], solution)
    if kind == "host":
        stand_ins.host(start, _spawn, channel)
    elif kind == "remote":
        remote.serve(channel, _spawn, _run_script)
    elif kind == "serve" and port:
        live.serve_port(start, _spawn, channel, port)
    elif kind == "serve":
        live.serve_stdio(start, _spawn, channel)
    elif port:
        live.score_over_port(start, _spawn, channel, port)
    elif kind == "command":
        os.set_inheritable(os.dup2(channel.fileno(), _SOLUTION_FD), True)
        start()
    else:
        start()


def _status_of(work: Callable[[], None]) -> int:
    try:
        work()
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return (request.code or 0) & 0xFF
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.stderr.write(calls.describe(error))
        return 1
    return 0


def _run_command(command: str) -> None:
    if re.fullmatch(r"[\w./-]+\.py", command):  # whether or not it begins with #!
        command = f"python3 {command}"
    if not _PLAIN_SCRIPT.fullmatch(command):
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv("/bin/sh", ["sh", "-c", command])
    # `python3 FILE` runs in this interpreter, which has already paid for starting and for numpy.
    _run_script(shlex.split(command)[1:])


def _run_script(words: list[str]) -> None:
    sys.argv = words
    path = os.path.abspath(sys.argv[0])
    sys.path.insert(0, os.path.dirname(path))
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = path
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    exec(code, vars(main))


def _finalise(leaves_files: bool) -> None:
    """The part of an interpreter's exit that a program can observe; the rest is slow."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    if leaves_files:
        # The worker froze its own objects, so these are only the job's.
        _flush([found for found in gc.get_objects() if issubclass(type(found), io.IOBase)])
        sys.modules.pop("__main__", None)
        gc.collect()
    _flush([sys.stdout, sys.stderr])


def _flush(streams: list[Any]) -> None:
    for stream in streams:
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
