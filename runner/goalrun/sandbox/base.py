"""The sandbox seam. tests/test_sandboxes.py holds every engine to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec

from goalrun.errors import EnvironmentFaultError

if TYPE_CHECKING:
    from goalrun.sandbox.outlet import Outlet

WORKDIR = "/goalrun/work"
PACKAGES_DIR = "/goalrun/packages"
WORKER_DIR = "/goalrun/_goalrun_worker"
LINK_DIR = "/goalrun/link"
START_WORKER = (
    "import sys; sys.path[0] = '/goalrun'; from _goalrun_worker.worker import main; "
    "del sys.path[0]; main()"
)
NOBODY = 65534
MAX_OUT_FILES = 100_000
MAX_OUT_PATH = 1000  # bytes; much deeper folders would overflow the stack
MAX_STDOUT = 8 * 2**20
LOG_TAIL = 16 * 2**10

LimitName = Literal["seconds", "memory", "disk", "processes", "output"]


class Limits(msgspec.Struct, frozen=True):
    """What one job may use."""

    seconds: float = 60
    memory: int = 2 * 2**30
    cpus: int = 1
    processes: int = 256
    disk: int = 512 * 2**20
    output: int = 16 * 2**20
    gpus: int = 0


class Gpu(msgspec.Struct, frozen=True):
    index: int
    uuid: str
    minor: str  # its device is /dev/nvidia and this
    model: str
    driver: str
    is_busy: bool = False

    def is_called(self, name: str) -> bool:
        return name == str(self.index) or (name.startswith("GPU-") and self.uuid.startswith(name))


@dataclass(frozen=True)
class Layout:
    """A sandbox's whole view of the world."""

    mounts: Mapping[str, Path]  # read-only, by path from the working directory
    limits: Limits
    writes_out: bool = False
    link: str | None = None  # from Engine.new_link()
    leads_link: bool = False
    keep_stdout: int = LOG_TAIL
    writes_here: bool = False  # the working directory itself is scratch, around the mounts
    gpus: tuple[Gpu, ...] = ()
    packages: Path | None = None  # a folder of installed Python packages
    variables: Mapping[str, str] = field(default_factory=dict)
    outlet: "Outlet | None" = None  # answers HTTP on the sandbox's own loopback
    on_output: Callable[[bytes], object] | None = None  # hears a job's output as it is printed

    @property
    def scratch(self) -> list[str]:
        own = [WORKDIR] * self.writes_here + [f"{WORKDIR}/out"] * self.writes_out
        return ["/tmp", "/dev/shm", *own]

    @property
    def read_only(self) -> dict[str, Path]:
        shown = {f"{WORKDIR}/{target}": source for target, source in self.mounts.items()}
        return shown | ({PACKAGES_DIR: self.packages} if self.packages else {})

    @property
    def environment(self) -> dict[str, str]:
        """Fixed, so that a score depends neither on the caller nor on the machine's cores."""
        pools = ("OMP", "OPENBLAS", "MKL", "NUMEXPR")
        optional = {
            "PYTHONPATH": self.packages and PACKAGES_DIR,
            "PYTHONUNBUFFERED": self.on_output and "1",
            "CUDA_VISIBLE_DEVICES": ",".join(it.uuid for it in self.gpus),
        }
        return {
            **{name: value for name, value in optional.items() if value},
            **self.variables,
            "HOME": "/tmp",
            "TMPDIR": "/tmp",
            "USER": "nobody",
            "LANG": "C.UTF-8",
            "LC_ALL": "C.UTF-8",
            "TZ": "UTC",
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONNOUSERSITE": "1",
            **{f"{pool}_NUM_THREADS": str(self.limits.cpus) for pool in pools},
        }


@dataclass(frozen=True)
class Job:
    kind: Literal["command", "answer", "serve", "score", "host", "remote"]
    target: str  # a shell command, or a Python file
    seconds: float
    function: str | None = None
    module: str | None = None  # the solution, for a scorer with no wall
    linked: bool = False
    live: bool = False  # the other side is a running process, not a module
    port: int | None = None
    collect: bool = False
    salvage: bool = False  # collect out/ even after a crash or a limit
    env: Mapping[str, str] = field(default_factory=dict)
    preload: tuple[str, ...] = ()  # for the worker to import, once, before it forks


@dataclass(frozen=True)
class Outcome:
    status: int  # negative for a signal
    limit: LimitName | None
    problem: str | None  # what is wrong with out/
    stdout: bytes
    stderr: bytes
    seconds: float

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.limit and not self.problem


class SandboxLostError(EnvironmentFaultError):
    """A sandbox stopped answering in the middle of a job."""


class Sandbox(Protocol):
    @property
    def reusable(self) -> bool:
        """False once a job has left something that could not be wiped."""

    def wait_until_ready(self) -> None: ...

    def begin(self, job: Job) -> None: ...

    def finish(self, out: Path | None = None) -> Outcome:
        """Waits until the job and all its children are dead. Its out/ is written to `out`."""

    def interrupt(self) -> None:
        """Makes `finish` give up. Safe from another thread."""

    def close(self) -> None: ...


class Launcher(Protocol):
    """Starts sandboxes that run alone."""

    @property
    def name(self) -> str: ...

    @property
    def image(self) -> str:
        """Names the software that jobs get, exactly enough to notice a change."""

    def start(self, layout: Layout) -> Sandbox: ...

    def close(self) -> None: ...


class Engine(Launcher, Protocol):
    def new_link(self) -> str:
        """A meeting place for two sandboxes."""
