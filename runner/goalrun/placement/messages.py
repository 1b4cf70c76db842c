"""What a controller says to a node, and what comes back. All of it is plain data."""

import functools
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

import goalrun
from goalrun.jobs.folder import Progress, State
from goalrun.jobs.order import Fault, Order, Receipt
from goalrun.placement.parcels import Parcel
from goalrun.sandbox.base import Job, Limits, Outcome
from goalrun.sandbox.gpus import Wanted
from goalrun.sandbox.outlet import Head, Request
from goalrun.scoring.measurement import Task
from goalrun.scoring.rig import Rig
from goalrun.storage.snapshots import Kind
from goalrun.storage.trees import Checksums, Manifest, digest_of

CHUNK = 2 * 2**20
PACKAGE = Path(goalrun.__file__).parent


@functools.cache
def own_files() -> Manifest:
    """The part of goalrun that a node runs."""
    return Checksums().of_tree(PACKAGE, skip=[PACKAGE / "templates"])


def own_build() -> str:
    return digest_of(own_files())


class _Call(Struct, tag=True, frozen=True):
    pass


class Hello(_Call, frozen=True):
    pass


class Facts(Struct):
    host: str
    machine: str
    cores: int
    build: str


class Software(Struct, frozen=True):
    """Until the first node has answered, `image` may be unknown and the rest says how to get it."""

    sandbox: str | None
    image: str | None
    named: str | None = None
    context: Parcel | None = None
    dockerfile: str = ""


class Open(_Call, frozen=True):
    """Answered with the Software that the node now runs, or with None if it lacks the image."""

    software: Software
    gpus: Wanted
    own_cores: int  # to keep to, where other processes of goalrun share the node
    archive: str | None = None


class Chunk(Struct, frozen=True, array_like=True):
    name: str  # the whole file's SHA-256
    offset: int
    data: bytes
    is_last: bool


class Put(_Call, frozen=True):
    chunks: list[Chunk]
    secret_of: str | None  # a kit


class Kit(_Call, frozen=True):
    """The mounts of one pool, or of one lone sandbox."""

    id: str
    parcels: tuple[Parcel, ...]
    rig: Rig | None = None
    variables: dict[str, str] = {}  # for the sandboxes that may call a model


class Forget(_Call, frozen=True):
    kit: str


class Errand(Struct, frozen=True):
    """A task whose snapshots are named by their files' checksums."""

    task: Task
    solution: dict[str, tuple[Kind, str]]
    earlier: dict[str, tuple[Kind, str]] | None
    enclosed: list[bytes]


class Measure(_Call, frozen=True):
    kit: str
    run: str
    errand: Errand
    only_prepare: bool


class Asking(Struct, frozen=True):
    role: str
    request: Request
    id: str


class News(Struct, frozen=True, omit_defaults=True):
    """A run's end, or a model call that it is waiting for."""

    receipt: Receipt | None = None
    asking: Asking | None = None


class Wait(_Call, frozen=True):
    run: str


class Answered(_Call, frozen=True):
    id: str
    head: Head
    body: bytes


class Start(_Call, frozen=True):
    kit: str
    mounts: dict[str, Path]
    limits: Limits
    writes_out: bool
    packages: Path | None


class Run(_Call, frozen=True):
    kit: str
    job: Job


class Finished(Struct, frozen=True):
    outcome: Outcome
    reusable: bool


class Launch(_Call, frozen=True):
    kit: str
    job: str
    order: Order
    errand: Errand


class Look(_Call, frozen=True):
    job: str
    log_from: int


class Sight(Struct, frozen=True):
    state: State
    progress: Progress | None
    printed: bytes
    errors: str
    receipt: Receipt | None


class Fetch(_Call, frozen=True):
    """Part of the out/ of a job or a lone sandbox, as a tar archive."""

    owner: str
    offset: int


class Drop(_Call, frozen=True):
    job: str


class Close(_Call, frozen=True):
    pass


Call = (
    Hello | Open | Put | Kit | Forget | Measure | Wait | Answered | Start | Run | Launch | Look
    | Fetch | Drop | Close
)  # fmt: skip


class Lacking(Struct, frozen=True):
    names: list[str]
    secret_of: str | None


class Reply(Struct, omit_defaults=True):
    value: msgspec.Raw = msgspec.Raw()
    fault: Fault | None = None
    lacking: Lacking | None = None  # send these, and call again


encode = msgspec.msgpack.Encoder(enc_hook=str).encode


@functools.cache
def _decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(kind, dec_hook=lambda _, it: Path(it))


def decode(data: bytes | msgspec.Raw, kind: Any) -> Any:
    return _decoder(kind).decode(data)
