"""A node's engine: its own Docker if that answers, and otherwise bubblewrap on the same image."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from goalrun.errors import EnvironmentFaultError
from goalrun.placement.depot import Depot
from goalrun.placement.messages import Open
from goalrun.sandbox import unpacked
from goalrun.sandbox.base import Engine
from goalrun.sandbox.choose import Needs, open_engine
from goalrun.sandbox.stage import Stage


def engine_for(call: Open, home: Path, stage: Stage, depot: Depot) -> Engine | None:
    """None if the image has to be sent first."""
    from goalrun.sandbox import docker, images

    software, needs = call.software, Needs(private=(home,), unpacked=home / "images")
    image = software.image
    try:
        api = docker.connect()
    except EnvironmentFaultError as error:
        api = None
        if not shutil.which("bwrap"):  # before a whole image is sent
            raise EnvironmentFaultError(f"It has no bubblewrap, and {error}") from None
    if not image:
        context = software.context and depot.copy_of(software.context).path
        dockerfile = context / software.dockerfile if context else None
        needs = Needs(software.named, dockerfile, bool(call.gpus.count), private=(home,))
        return open_engine(software.sandbox, needs, stage, {})
    if not unpacked.is_image_id(image):
        return open_engine("bubblewrap", needs, stage, {"bubblewrap": image})

    def present() -> Engine | None:
        if api:
            names = (it for it in (image, images.received_tag(image)) if images.exists(api, it))
            return next((docker.Docker(api, stage, it) for it in names), None)
        from goalrun.sandbox.bubblewrap import Bubblewrap

        found = unpacked.find(home / "images", image)
        return Bubblewrap(stage, (), found) if found else None

    if not call.archive:
        return present()
    with FileLock(home / "images.lock"):  # several nodes may share this folder
        if not (engine := present()):
            archive = depot.paths_of([call.archive])[call.archive]
            if api:
                images.load(api, archive, image)
            else:
                unpacked.unpack(archive, home / "images", image)
        depot.discard(call.archive)
    return engine or present()


@contextlib.contextmanager
def leased_cores(count: int, locks: Path) -> Iterator[set[int]]:
    """Bubblewrap pins each sandbox, so processes on one node must not choose the same cores."""
    everything, free = os.sched_getaffinity(0), set[int]()
    with contextlib.ExitStack() as held:
        for core in sorted(everything):
            with contextlib.suppress(Timeout):
                if len(free) < count:
                    lock = FileLock(
                        locks / f"{os.uname().nodename}-{core}", timeout=0, thread_local=False
                    )
                    held.enter_context(lock)
                    free.add(core)
        yield free if count and len(free) == count else everything


@contextlib.contextmanager
def only_on(cores: set[int]) -> Iterator[None]:
    """For this thread."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
