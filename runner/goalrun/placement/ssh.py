"""One host, over one connection of the user's own `ssh`."""

import contextlib
import importlib.metadata
import io
import itertools
import logging
import shlex
import shutil
import subprocess
import threading
import time
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from pathlib import Path

from goalrun.background import in_background
from goalrun.errors import EnvironmentFaultError, UnfitNodeError
from goalrun.placement import bootstrap, serving
from goalrun.placement.line import Line, LineLostError
from goalrun.placement.messages import PACKAGE, own_build, own_files
from goalrun.placement.target import Target
from goalrun.storage.trees import digest_of, walk
from goalrun.text import one_line

log = logging.getLogger(__name__)

_LIBRARIES = ("docker", "filelock", "h11", "msgspec", "platformdirs")
_PYTHONS = "python3 " + " ".join(f"python3.{it}" for it in range(16, 10, -1))
# No terminal, and nothing of this machine's is offered to the host. The rest is the user's own.
_OPTIONS = ("-T", "-a", "-x", "-oClearAllForwardings=yes", "-oRemoteCommand=none")
_LIVENESS = ("-oServerAliveInterval=15", "-oServerAliveCountMax=4", "-oConnectTimeout=20")
_RETRY_SECONDS = 2


def _remote_command(size: int) -> str:
    """On one line and inside `sh -c`, since the login shell may be any."""
    fits = 'command -v $p >/dev/null && $p -c "import sys; sys.exit(sys.version_info < (3, 11))"'
    start = f'exec $p -I -c "import sys; exec(sys.stdin.buffer.read({size}))"'
    lacking = "echo The host needs Python 3.11 or later. >&2"
    return "sh -c " + shlex.quote(f"for p in {_PYTHONS}; do {fits} && {start}; done; {lacking}")


def requirements() -> list[str]:
    return [f"{it}=={importlib.metadata.version(it)}" for it in _LIBRARIES]


def _runtime(python: str) -> bytes:
    from goalrun.sandbox import wheels

    libraries, archive = wheels.installed(requirements(), python), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as files:
        for path in own_files():
            files.write(PACKAGE / path, f"goalrun/{path}")
        for path, entry in walk(libraries, follow_links=True):
            files.write(entry.path, path)
    return archive.getvalue()


class _Connection:
    def __init__(self, target: Target, may_ask: bool) -> None:
        if not (program := shutil.which("ssh")):
            raise EnvironmentFaultError("--on ssh needs the program ssh. Install OpenSSH's client.")
        self._target = target
        boot, pipe = Path(bootstrap.__file__).read_bytes(), subprocess.PIPE
        options = (*_OPTIONS, *_LIVENESS, *["-oBatchMode=yes"] * (not may_ask))
        self._process = subprocess.Popen(
            [program, *options, str(target), _remote_command(len(boot))],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
        )
        assert self._process.stdin and self._process.stdout
        self._calls, self._answers = self._process.stdin, self._process.stdout
        self._complaints: deque[str] = deque(maxlen=20)
        self._listening = in_background(self._listen)
        self._numbers = itertools.count(serving.HEARTBEAT + 1)
        self._waiting: dict[int, Future[bytes | None]] = {}
        self._sending, self._ended = threading.Lock(), threading.Event()
        try:
            self._boot(boot)
        except BaseException as error:
            self.close()
            raise (self._lost() if isinstance(error, OSError | EOFError) else error) from None
        in_background(self._receive)
        in_background(self._beat)

    def exchange(self, message: bytes, patience: float | None) -> bytes:
        answer = self._waiting[number := next(self._numbers)] = Future()
        with contextlib.suppress(OSError, ValueError):  # a timeout is an OSError too
            self._send(number, message)
            if not self._ended.is_set() and (reply := answer.result(patience)) is not None:
                return reply
        raise self._lost()

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._calls.close()

    def _boot(self, boot: bytes) -> None:
        python = self._converse(boot)
        name = digest_of(dict.fromkeys([own_build(), python, *requirements()], ""))[:24]
        if self._converse(f"{name}\n".encode()) == "lacking":
            archive = _runtime(python)
            self._converse(b"%d\n%b" % (len(archive), archive))

    def _converse(self, words: bytes) -> str:
        self._calls.write(words)
        self._calls.flush()
        for line in self._answers:
            if line.startswith(bootstrap.GREETING):
                return line.removeprefix(bootstrap.GREETING).decode().strip()
        raise EOFError

    def _send(self, number: int, message: bytes) -> None:
        with self._sending:
            serving.write_frame(self._calls, number, message)

    def _receive(self) -> None:
        with self._answers:
            while frame := serving.read_frame(self._answers):
                self._waiting.pop(frame[0]).set_result(frame[1])
        self._ended.set()
        for answer in list(self._waiting.values()):
            answer.set_result(None)

    def _beat(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            while not self._ended.wait(serving.HEARTBEAT_SECONDS):
                self._send(serving.HEARTBEAT, b"")

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in (it.decode(errors="replace").strip() for it in lines):
                if line.startswith(serving.NOTICE):
                    log.info("%s: %s", self._target.address, line.removeprefix(serving.NOTICE))
                else:
                    self._complaints.append(line)

    def _lost(self) -> LineLostError:
        wait([self._listening], 1)
        reason = (
            one_line(" ".join(list(self._complaints)), 600).rstrip(".") or "the connection ended"
        )
        return LineLostError(f"{self._target} does not answer: {reason}.")


class SshHost:
    def __init__(
        self,
        target: Target,
        outfit: Callable[[Line], None] | None = None,
        patience: float = 0,
        note_pause: Callable[[float], None] = lambda _: None,
    ) -> None:
        """Without `outfit` it can only look at jobs."""
        self._target, self._outfit = target, outfit
        self._patience, self._note_pause = patience, note_pause
        self._line: Line | None = None
        self._turn = threading.Lock()
        self._lost_at: float | None = None

    @contextlib.contextmanager
    def borrowed(self, given_up: threading.Event) -> Iterator[Line]:
        with self._turn:
            while not self._line or self._line.is_lost:
                self._connect_or_wait(given_up)
            line = self._line
        yield line

    def lines(self) -> list[Line]:
        return [self._line] if self._line else []

    def turn_away(self, line: Line, error: EnvironmentFaultError) -> None:
        raise self._refusal(error)

    def close(self) -> None:
        for line in self.lines():
            line.close()

    def _connect_or_wait(self, given_up: threading.Event) -> None:
        began = time.monotonic()
        try:
            self._line, self._lost_at = self._connect(), None
        except LineLostError as error:
            if not self._line:  # a wrong name or key will not mend itself
                raise EnvironmentFaultError(
                    f"{error} Check that `ssh {self._target}` logs in."
                ) from None
            if self._lost_at is None:
                log.warning("%s Trying again for %g s.", error, self._patience)
                self._lost_at = began
            if began - self._lost_at >= self._patience or given_up.wait(_RETRY_SECONDS):
                raise EnvironmentFaultError(
                    f"{error} Nothing was counted. Run this again to resume."
                ) from None
            self._note_pause(began)

    def _connect(self) -> Line:
        connection = _Connection(self._target, may_ask=not self._line)
        try:
            line = Line(connection, str(self._target), threading.RLock())
            if self._outfit:
                self._outfit(line)
        except BaseException as error:
            connection.close()
            raise (self._refusal(error) if isinstance(error, UnfitNodeError) else error) from None
        return line

    def _refusal(self, error: EnvironmentFaultError) -> EnvironmentFaultError:
        return EnvironmentFaultError(f"{self._target} cannot run this campaign. {error}")
