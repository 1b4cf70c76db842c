"""Sandboxes as locked-down containers."""

import contextlib
import io
import os
import re
import socket
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest, LogConfig, Mount, Ulimit
from requests import RequestException

from goalrun.errors import EnvironmentFaultError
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
from goalrun.sandbox.docker_exec import ExecSandbox
from goalrun.sandbox.stage import Stage, is_in_use
from goalrun.sandbox.warm import WarmSandbox

LABEL = "goalrun.stage"
_WORKER_MEMORY = 64 * 2**20
_FRAME_HEADER = struct.Struct(">BxxxI")
_NO_GPU_SUPPORT = r"could not select device driver|CDI|nvidia-container"

Removed = list[tuple[Literal["container", "volume"], str]]


@contextlib.contextmanager
def engine_faults() -> Iterator[None]:
    try:
        yield
    except (DockerException, RequestException) as error:
        reason = getattr(error, "explanation", None) or error
        raise EnvironmentFaultError(
            f"Docker failed: {reason}. Check the engine with `docker info`, then run this again."
        ) from None


def connect() -> docker.APIClient:
    with engine_faults():
        return docker.from_env(timeout=120, max_pool_size=64).api


def gpu_requests(cards: Sequence[Gpu]) -> list[DeviceRequest | None]:
    """The ways to ask for exactly these. CDI files name a GPU by its UUID, or only by its index."""
    if not cards:
        return [None]
    uuids, indices = [it.uuid for it in cards], [str(it.index) for it in cards]
    return [
        DeviceRequest(device_ids=uuids, capabilities=[["gpu"]]),
        *(
            DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={it}" for it in names])
            for names in (uuids, indices)
        ),
    ]


class _Stdout(io.RawIOBase):
    """A container's stdout, out of the stream in which Docker interleaves it with stderr."""

    def __init__(self, connection: socket.socket) -> None:
        self._frames = connection.makefile("rb")
        self._left = 0
        self.stderr = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._left:
            header = self._frames.read(_FRAME_HEADER.size)
            if len(header) < _FRAME_HEADER.size:
                return 0
            stream, size = _FRAME_HEADER.unpack(header)
            if stream == 1:
                self._left = size
            else:
                self.stderr = (self.stderr + self._frames.read(size))[-4096:]
        count = self._frames.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count

    def close(self) -> None:
        self._frames.close()
        super().close()


class Docker:
    name = "docker"

    def __init__(self, api: docker.APIClient, stage: Stage, image: str) -> None:
        self._api = api
        self._stage = stage
        self._labels = {LABEL: str(stage.path)}
        self._has_python = True
        with engine_faults():
            details = api.inspect_image(image)  # type: ignore[no-untyped-call]
            self._cores = int(api.info()["NCPU"])
            sweep(api, stage.path.parent)
        for _ in stage.stranded():
            pass
        self.image: str = details["Id"]
        self._declared_volumes = list((details.get("Config") or {}).get("Volumes") or ())

    def new_link(self) -> str:
        # A volume, because a host folder's sockets do not work under Docker Desktop.
        options = {"type": "tmpfs", "device": "tmpfs", "o": "size=4k,nr_inodes=8,mode=1777"}
        with engine_faults():
            volume = self._api.create_volume(driver_opts=options, labels=self._labels)
        return str(volume["Name"])

    def start(self, layout: Layout) -> Sandbox:
        with engine_faults():
            if self._has_python:
                try:
                    return self._start_warm(layout)
                except APIError as error:
                    if '"python3": executable file not found' not in str(error):
                        raise
                    self._has_python = False
        return ExecSandbox(self._api, layout, partial(self._start_idle, layout), engine_faults)

    def close(self) -> None:
        with contextlib.suppress(DockerException, RequestException):
            _remove_labelled(self._api, lambda it: it == self._stage.path)
        self._api.close()

    def _start_warm(self, layout: Layout) -> Sandbox:
        container, connection = self._launch(layout, ["python3", "-c", START_WORKER])
        stdout = _Stdout(connection)
        remove = partial(_remove, self._api, container)
        replies = io.BufferedReader(stdout)
        return WarmSandbox(layout, connection, replies, lambda: stdout.stderr, remove)

    @contextlib.contextmanager
    def _start_idle(self, layout: Layout) -> Iterator[str]:
        container, connection = self._launch(layout, ["sh", "-c", "read line"])
        try:
            yield container
        finally:
            connection.close()
            _remove(self._api, container)

    def _launch(self, layout: Layout, command: list[str]) -> tuple[str, socket.socket]:
        """The container ends and is removed when the connection closes, even on `kill -9`."""
        for gpus in gpu_requests(layout.gpus):
            try:
                return self._create(layout, command, gpus)
            except APIError as error:
                if not (gpus and re.search(_NO_GPU_SUPPORT, str(error))):
                    raise
        raise EnvironmentFaultError(
            "Docker offers no GPU, by its driver or by CDI. Install the NVIDIA Container Toolkit, "
            "or use --sandbox bubblewrap."
        )

    def _create(
        self, layout: Layout, command: list[str], gpus: DeviceRequest | None
    ) -> tuple[str, socket.socket]:
        # CUDA images ask for every GPU, and an engine whose default runtime is NVIDIA's obliges.
        visible = ",".join(it.uuid for it in layout.gpus) or "void"
        container = self._api.create_container(
            self.image,
            entrypoint=command,
            user=f"{NOBODY}:{NOBODY}",
            hostname="sandbox",
            working_dir=WORKDIR,
            environment=layout.environment | {"NVIDIA_VISIBLE_DEVICES": visible},
            labels=self._labels,
            stdin_open=True,
            use_config_proxy=False,
            healthcheck={"test": ["NONE"]},
            host_config=self._confinement(layout, gpus),
        )["Id"]
        try:
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            attached: Any = self._api.attach_socket(container, params=streams)
            connection = socket.socket(fileno=os.dup(attached.fileno()))
            attached._response.close()
            self._api.start(container)
        except BaseException:
            _remove(self._api, container)
            raise
        return container, connection

    def _confinement(self, layout: Layout, gpus: DeviceRequest | None) -> Any:
        limits = layout.limits
        mounts = []
        for target, source in {**layout.read_only, WORKER_DIR: self._stage.worker}.items():
            mounts.append(Mount(target, str(source), type="bind", read_only=True))
            # Otherwise anything mounted below the source would come along, writable.
            mounts[-1]["BindOptions"] = {"NonRecursive": True}
        if layout.link:
            mounts.append(Mount(LINK_DIR, layout.link, read_only=not layout.leads_link))
        # An image's VOLUME would be a writable folder with no cap that outlives a job.
        tmpfs = dict.fromkeys(self._declared_volumes, "ro,size=4k")
        tmpfs |= dict.fromkeys(layout.scratch, f"rw,exec,mode=1777,size={limits.disk}")
        if (
            layout.writes_here
        ):  # the engine gives it the mode of the folder beneath, whatever is asked
            tmpfs[WORKDIR] += f",uid={NOBODY}"
        return self._api.create_host_config(
            auto_remove=True,
            init=False,
            network_mode="none",
            ipc_mode="private",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mounts=mounts,
            tmpfs=tmpfs,
            mem_limit=limits.memory + _WORKER_MEMORY,
            memswap_limit=limits.memory + _WORKER_MEMORY,
            nano_cpus=min(limits.cpus, self._cores) * 10**9,
            pids_limit=limits.processes + limits.cpus + 1,
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            device_requests=[gpus] if gpus else None,
            log_config=LogConfig(type="none"),
        )


def sweep(api: docker.APIClient, stages: Path) -> Removed:
    """By their labels, since a command that lost the engine has removed its stage and not them."""
    return _remove_labelled(api, lambda it: it.parent == stages and not is_in_use(it))


def _remove_labelled(api: docker.APIClient, is_done: Callable[[Path], bool]) -> Removed:
    labelled, removed = {"label": LABEL}, Removed()
    for container in api.containers(all=True, filters=labelled):
        if is_done(Path(container["Labels"][LABEL])):
            _remove(api, container["Id"])
            removed.append(("container", container["Id"][:12]))
    for volume in api.volumes(filters=labelled)["Volumes"] or ():
        if is_done(Path(volume["Labels"][LABEL])):
            # Another sweep has it, or a killed command's last request is still being carried out.
            with contextlib.suppress(APIError):
                api.remove_volume(volume["Name"])
                removed.append(("volume", volume["Name"]))
    return removed


def _remove(api: docker.APIClient, container: str) -> None:
    # If the engine has gone, close() or the next command's sweep removes it.
    with contextlib.suppress(NotFound, RequestException):
        try:
            api.remove_container(container, force=True, v=True)
        except APIError:  # the engine has begun to remove it
            api.wait(container, condition="removed", timeout=30)
