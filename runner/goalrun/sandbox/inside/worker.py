"""PID 1 of a warm sandbox: forks each job, watches it, then kills and wipes whatever is left.

It reads one JSON job per line from stdin and answers on stdout with a JSON line, followed by the
bytes that the line announces. It exits when stdin closes, and its sandbox ends with it.

Jobs share its user, but cannot signal it (it is PID 1 and has no handlers) or trace it.
"""

from __future__ import annotations

import base64
import contextlib
import gc
import json
import mmap
import os
import select
import signal
import socket
import stat
import sys
import time
from typing import Any

from . import child, upkeep
from .tunnel import Tunnel

_POLL_SECONDS = 0.02
_LINK = "/goalrun/link/socket"


class Tail:
    """The end of a stream, in memory that later jobs do not inherit."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._buffer = mmap.mmap(-1, 2 * keep + 65536, flags=mmap.MAP_PRIVATE)
        self._buffer.madvise(mmap.MADV_DONTFORK)
        self._end = self.total = 0

    def reset(self) -> None:
        self._end = self.total = 0

    def read_from(self, fd: int) -> int:
        if self._end > 2 * self._keep:
            self._buffer.move(0, self._end - self._keep, self._keep)
            self._end = self._keep
        count = os.readv(fd, [memoryview(self._buffer)[self._end :]])
        self._end += count
        self.total += count
        return count

    def latest(self, count: int) -> bytes:
        return self._buffer[self._end - count : self._end]

    def view(self) -> memoryview:
        return memoryview(self._buffer)[max(0, self._end - self._keep) : self._end]


def _write(data: bytes | memoryview) -> None:
    while data:
        data = data[os.write(1, data) :]


def _send(message: dict[str, Any]) -> None:
    _write(json.dumps(message).encode() + b"\n")


_unread = bytearray()


def _receive() -> list[Any]:
    """The messages that one read completes. It exits if the controller has gone."""
    _unread.extend(os.read(0, 2**16) or sys.exit())
    *lines, _unread[:] = _unread.split(b"\n")
    return list(map(json.loads, lines))


def _next_message() -> Any:
    while True:
        for message in _receive():
            if "connection" not in message:  # or it is a late answer to the last job
                return message


class Worker:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.limits = setup["limits"]
        self.scratch: list[str] = setup["scratch"]
        self.wiped = [*self.scratch, *filter(os.path.isdir, ["/dev/mqueue"])]
        self.max_files: int = setup["max_files"]
        self.max_path: int = setup["max_path"]
        self.stdout, self.stderr = Tail(setup["keep_stdout"]), Tail(setup["keep_stderr"])
        self.leads = setup["link"] == "listen"
        self.link = self._join_link() if setup["link"] else -1
        self.streams_output: bool = setup["streams_output"]
        self.tunnel = Tunnel(_send) if setup["tunnel"] else None
        self.pristine = upkeep.fingerprint(self.wiped)

    def _join_link(self) -> int:
        """Connects the two workers once, before any job runs, and leaves no name to connect to."""
        link = socket.socket(socket.AF_UNIX)
        link.settimeout(0.1)
        if self.leads:
            link.bind(_LINK)
            os.chmod(_LINK, 0o777)
            link.listen(1)
        while not select.select([0], [], [], 0.005)[0]:
            with contextlib.suppress(OSError):
                if not self.leads:
                    link.connect(_LINK)
                    return link.detach()
                peer, _ = link.accept()
                os.unlink(_LINK)
                link.close()
                return peer.detach()
        sys.exit()

    def _fresh_channel(self) -> socket.socket:
        """A new socket pair for each trial, so no bytes of one trial can reach the next."""
        link = socket.socket(fileno=self.link)
        try:
            link.setblocking(True)
            if not self.leads:
                return socket.socket(fileno=socket.recv_fds(link, 1, 1)[1][0])
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(link, [b"."], [theirs.fileno()])
            return ours
        except (IndexError, ConnectionError):
            sys.exit("the sandbox on the other side of the wall has gone.")
        finally:
            link.detach()

    def run(self, job: dict[str, Any]) -> None:
        child.prepare(job)
        gc.freeze()  # so that a job's collections and its exit see only its own objects
        channel = self._fresh_channel() if job["linked"] else None
        (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
        streams = {stdout: self.stdout, stderr: self.stderr}
        oom_kills = upkeep.oom_kills()
        started = time.monotonic()
        pid = child.start(job, stdout_end, stderr_end, channel)
        os.close(stdout_end)
        os.close(stderr_end)
        if channel:
            channel.close()
        status, limit = self._watch(pid, streams, started + job["seconds"])
        seconds = time.monotonic() - started
        upkeep.kill_everything()
        if self.tunnel:
            self.tunnel.hang_up()
        for fd, tail in streams.items():
            while self._take_output(fd, tail):
                pass
            os.close(fd)
        if upkeep.oom_kills() > oom_kills:
            limit = "memory"
        limit = limit or self._flooded() or self._overused()
        is_wanted = (status == 0 and not limit) or job["salvage"]
        problem = self._send_files() if job["collect"] and is_wanted else None
        upkeep.empty(self.wiped)
        logs = [self.stdout.view(), self.stderr.view()]
        ended = {"type": "ended", "status": status, "limit": limit, "problem": problem}
        # What passed through this process's memory would be there for the next job's fork.
        has_seen_data = self.tunnel or self.streams_output
        reusable = not has_seen_data and upkeep.fingerprint(self.wiped) == self.pristine
        _send({**ended, "seconds": seconds, "reusable": reusable, "sizes": list(map(len, logs))})
        for log in logs:
            _write(log)
        self.stdout.reset()
        self.stderr.reset()

    def _watch(self, pid: int, streams: dict[int, Tail], deadline: float) -> tuple[int, str | None]:
        """The job's exit status, or the limit that it passed."""
        open_fds = list(streams)
        next_check = time.monotonic() + _POLL_SECONDS
        pause = 0.00005
        while True:
            # Closed pipes nearly always mean that the exit is a moment away.
            wait = _POLL_SECONDS if open_fds else (pause := min(pause * 1.5, _POLL_SECONDS))
            for fd in self._readable(open_fds, wait):
                if not self._take_output(fd, streams[fd]):
                    open_fds.remove(fd)
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] == pid:
                    return os.waitstatus_to_exitcode(reaped[1]), None
            now = time.monotonic()
            limit = "seconds" if now > deadline else self._flooded()
            if not limit and now > next_check:
                limit = self._overused()
                next_check = time.monotonic() + _POLL_SECONDS
            if limit:
                return -signal.SIGKILL, limit

    def _readable(self, fds: list[int], wait: float) -> list[int]:
        """Serves the tunnel while it waits."""
        tunnel = self.tunnel
        readers, writers = (tunnel.readers(), tunnel.writers()) if tunnel else ([], [])
        watched: list[Any] = [0, *fds, *readers]
        ready = select.select(watched, writers, [], wait)[0]
        frames = _receive() if 0 in ready else []
        if tunnel:
            for frame in frames:
                tunnel.deliver(frame)
            tunnel.serve(ready)
        return [fd for fd in fds if fd in ready]

    def _take_output(self, fd: int, tail: Tail) -> int:
        if (count := tail.read_from(fd)) and self.streams_output:
            _send({"type": "printed", "data": base64.b64encode(tail.latest(count)).decode()})
        return count

    def _flooded(self) -> str | None:
        return "output" if self.stdout.total + self.stderr.total > self.limits["output"] else None

    def _overused(self) -> str | None:
        caps = self.limits
        return upkeep.limit_passed(caps["memory"], caps["disk"], caps["processes"], self.scratch)

    def _send_files(self) -> str | None:
        """Sends out/ once every process is dead, or says what is wrong with it."""
        pending, count, total, problem = ["out"], 0, 0, None
        files = []  # sent last, so that a refusal is quick
        try:
            while pending:
                for entry in os.scandir(pending.pop()):
                    found = entry.stat(follow_symlinks=False)
                    count += 1
                    total += found.st_size
                    if count > self.max_files:
                        return f"out/ holds more than {self.max_files} files; write fewer"
                    if len(os.fsencode(entry.path)) > self.max_path:
                        return (
                            f"a path in out/ is over the limit of {self.max_path} bytes; shorten it"
                        )
                    if total > self.limits["disk"]:  # sparse files and hard links
                        return "the files in out/ add up to more than limits.disk"
                    if stat.S_ISDIR(found.st_mode):
                        pending.append(entry.path)
                    elif stat.S_ISREG(found.st_mode):
                        files.append((entry.path, found.st_size))
                    else:
                        problem = f"{entry.path!a} is a link or a special file, not a regular file"
            for path, size in files:
                _send_file(path, size)
        except OSError as error:
            return f"out/ cannot be read: {error.strerror}"
        return problem


def _send_file(path: str, size: int) -> None:
    with open(path, "rb", buffering=0) as file:
        _send({"type": "file", "path": os.fsencode(path[len("out/") :]).hex(), "size": size})
        while size:
            size -= os.sendfile(1, file.fileno(), None, size)


def main() -> None:
    if os.getpid() != 1 or os.getuid() == 0:
        # Anywhere else, kill(-1) would end the user's own processes.
        sys.exit("the worker runs only as an unprivileged PID 1")
    upkeep.set_dumpable(False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    setup = _next_message()
    os.environ["PATH"] = os.pathsep.join([*setup["programs"], os.environ.get("PATH", os.defpath)])
    worker = Worker(setup)
    _send({"type": "ready"})
    while True:
        worker.run(_next_message())
