"""Sandboxes without an engine: namespaces around this machine's Python, or an unpacked image."""

import contextlib
import importlib.metadata
import io
import itertools
import os
import platform
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from goalrun.errors import EnvironmentFaultError
from goalrun.sandbox import packages, seccomp
from goalrun.sandbox.base import (
    LINK_DIR,
    NOBODY,
    START_WORKER,
    WORKDIR,
    WORKER_DIR,
    Gpu,
    Layout,
    Sandbox,
)
from goalrun.sandbox.stage import Stage
from goalrun.sandbox.unpacked import Unpacked
from goalrun.sandbox.warm import WarmSandbox
from goalrun.storage.trees import create_readable

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives")
_SYSTEM_FILES = ("/etc/ld.so.cache", "/etc/protocols", "/etc/services")
_PYTHON_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_NOT_THE_IMAGES = ("proc", "dev", "sys", "tmp", "goalrun")
_DRIVER_DIR = "/goalrun/driver"


class Bubblewrap:
    name = "bubblewrap"

    def __init__(
        self, stage: Stage, private: Sequence[Path], image: Unpacked | None = None
    ) -> None:
        """`private` folders stay hidden even where they lie inside /usr or the Python in use."""
        if sys.platform != "linux":
            raise EnvironmentFaultError("bubblewrap needs Linux. Start Docker and run this again.")
        self._program = packages.require("bwrap", "bubblewrap")
        self._stage = stage
        self._filter = seccomp.program()
        cores = _from_random_start(sorted(os.sched_getaffinity(0)))
        # By whether it writes out/. Taking turns across both would put every scorer on one core.
        self._cores = {True: itertools.cycle(cores), False: itertools.cycle(cores[::-1])}
        self._is_image = bool(image)
        if image:
            self._system, self._variables = list(_image_view(image.root)), image.variables
            self._python, self.image = "python3", image.id
        else:
            # /tmp is scratch inside, so a virtual environment under it has to appear elsewhere.
            prefix = Path(sys.prefix)
            prefix = Path("/goalrun/python") if prefix.is_relative_to("/tmp") else prefix
            self._system = list(_system_view(prefix, [*private, Path(__file__).parents[1]]))
            self._variables = {"PATH": f"{prefix}/bin:{_SYSTEM_PATH}"}
            self._python = f"{prefix}/bin/{Path(sys.executable).name}"
            versions = (f"{it} {importlib.metadata.version(it)}" for it in ("numpy", "scipy"))
            self.image = ", ".join([f"Python {platform.python_version()}", *versions])
        with create_readable(hosts := stage.folder() / "hosts") as file:
            file.write(b"127.0.0.1 localhost sandbox\n")
        self._system += _bind(hosts, "/etc/hosts")
        for _ in stage.stranded():
            pass  # their workers ended with their controllers

    def new_link(self) -> str:
        return str(self._stage.folder(mode=0o777))

    def start(self, layout: Layout) -> Sandbox:
        ours, theirs = socket.socketpair()
        complaints = self._stage.folder() / "stderr"
        with theirs, complaints.open("wb") as stderr, tempfile.TemporaryFile() as rules:
            rules.write(self._filter)
            rules.seek(0)
            process = subprocess.Popen(
                self._command(layout, rules.fileno()),
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=stderr,
                pass_fds=[rules.fileno()],
                env={"PATH": _SYSTEM_PATH},
                start_new_session=True,
            )

        def destroy() -> None:
            try:
                process.wait(2)  # the worker exits when its stdin closes
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

        replies = io.BufferedReader(socket.SocketIO(ours, "rb"))
        return WarmSandbox(layout, ours, replies, lambda: _explained(complaints), destroy)

    def close(self) -> None:
        pass

    def _command(self, layout: Layout, filter_fd: int) -> list[str]:
        limits = layout.limits
        cores = ",".join(str(next(self._cores[layout.writes_out])) for _ in range(limits.cpus))
        words = ["taskset", "--cpu-list", cores, self._program, "--as-pid-1", "--cap-drop", "ALL"]
        words += [f"--unshare-{kind}" for kind in ("ipc", "pid", "net", "uts", "cgroup-try")]
        words += ["--hostname", "sandbox", "--seccomp", str(filter_fd), *self._system]
        words += ["--proc", "/proc", "--dev", "/dev", "--mqueue", "/dev/mqueue"]
        words += _gpu_view(layout.gpus)
        variables = self._variables | layout.environment
        if layout.gpus and self._is_image:
            words += _driver_view()
            libraries = (_DRIVER_DIR, variables.get("LD_LIBRARY_PATH"))
            variables["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        words += _bind(self._stage.worker, WORKER_DIR)
        words += _folders(Path(WORKDIR))
        for folder in layout.scratch:
            words += ["--perms", "1777", "--size", str(limits.disk), "--tmpfs", folder]
        for target, source in layout.read_only.items():
            words += _bind(source, target)
        if layout.link:
            words += ["--bind" if layout.leads_link else "--ro-bind", layout.link, LINK_DIR]
        words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKDIR, "--clearenv"]
        for name, value in variables.items():
            words += ["--setenv", name, value]
        caps = {"CORE": 0}
        # Before Linux 5.14 this limit counts all of a user's processes, not a namespace's.
        if os.geteuid() == 0 or _kernel() >= (5, 14):
            caps["NPROC"] = limits.processes + limits.cpus + 1
        capping = "".join(f"r.setrlimit(r.RLIMIT_{it}, ({n}, {n})); " for it, n in caps.items())
        start = f"import resource as r; {capping}{START_WORKER}"
        return [*words, *_unprivileged_user(), self._python, "-c", start]


def _system_view(prefix: Path, private: Sequence[Path]) -> Iterator[str]:
    shown = {Path(path): Path(path) for path in (*_SYSTEM, *_SYSTEM_FILES)}
    for outside, inside in ((sys.base_prefix, sys.base_prefix), (sys.prefix, prefix)):
        if not Path(outside).is_relative_to("/usr"):
            shown |= {Path(inside, part): Path(outside, part) for part in _PYTHON_PARTS}
    for target, source in shown.items():
        if source.exists():
            yield from _bind(source, target)
    for target, source in shown.items():
        for folder in private:
            if folder.is_dir() and folder.resolve().is_relative_to(source.resolve()):
                mask = str(target / folder.resolve().relative_to(source.resolve()))
                yield from ("--tmpfs", mask)
                if Path(sys.prefix).is_relative_to(folder):
                    yield from _bind(Path(sys.prefix), sys.prefix)
                yield from ("--remount-ro", mask)
    # A virtual environment may reach its interpreter through links in other folders.
    hop = Path(sys.executable)
    while hop.is_symlink():
        hop = Path(os.path.normpath(hop.parent / hop.readlink()))
        if not any(hop.is_relative_to(source) for source in shown.values()):
            yield from (*_folders(hop.parent), "--symlink", str(hop.resolve()), str(hop))


def _image_view(root: Path) -> Iterator[str]:
    for entry in sorted(root.iterdir()):
        if entry.name in _NOT_THE_IMAGES:
            continue
        if entry.is_symlink():
            yield from ("--symlink", str(entry.readlink()), f"/{entry.name}")
        else:
            yield from _bind(entry, f"/{entry.name}")


def _driver_view() -> Iterator[str]:
    """An image has CUDA's runtime. The driver's libraries must match the machine's kernel."""
    listed = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    found = re.findall(r"^\s*(lib(?:cuda\.|nvidia-)\S+) \(.*64.*\) => (.+)$", listed, re.M)
    for name, path in dict(found).items():
        yield from _bind(Path(path), f"{_DRIVER_DIR}/{name}")


def _from_random_start(cores: list[int]) -> list[int]:
    """So that campaigns on one machine do not all crowd onto its first core."""
    start = secrets.randbelow(len(cores))
    return cores[start:] + cores[:start]


def _folders(path: Path) -> list[str]:
    """Left to itself, bubblewrap may make a mount's parents private to the caller."""
    return [word for folder in (*reversed(path.parents), path) for word in ("--dir", str(folder))]


def _bind(source: Path, target: Path | str) -> list[str]:
    return [*_folders(Path(target).parent), "--ro-bind", str(source), str(target)]


def _unprivileged_user() -> list[str]:
    if os.geteuid() != 0:
        return ["--unshare-user", "--uid", str(NOBODY), "--gid", str(NOBODY), "--"]
    # A user namespace would map the job to the real root, whom process limits and file modes do
    # not bind. Root becomes a user that owns nothing instead.
    user = 1_500_000_000 + secrets.randbelow(2**27)
    return [
        *(word for cap in ("SETUID", "SETGID", "SETPCAP") for word in ("--cap-add", f"CAP_{cap}")),
        *("--", "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"),
        *("--inh-caps=-all", "--bounding-set=-all"),
    ]


def _kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def _gpu_view(cards: Sequence[Gpu]) -> list[str]:
    """Without its device file, no other GPU can be opened, whatever the variables say."""
    if not cards:
        return []
    devices = [f"/dev/nvidia{it.minor}" for it in cards]
    devices += ["/dev/nvidiactl", *map(str, Path("/dev").glob("nvidia-uvm*"))]
    words = [word for device in devices for word in ("--dev-bind", device, device)]
    return [*words, "--ro-bind", "/sys", "/sys"]


def _explained(complaints: Path) -> bytes:
    said = b""
    with contextlib.suppress(FileNotFoundError):
        said = complaints.read_bytes()
    if b"Unknown option" in said:
        return said + b"goalrun needs bubblewrap 0.8 or later. Upgrade it, or start Docker."
    if re.search(rb"bwrap: .*(namespace|uid map|RTM_NEWADDR)", said):
        return said + b"This machine forbids user namespaces. Allow them for bwrap, or use Docker."
    return said
