"""The process that runs one long job, from its dry run to its score, and leaves the result.

Its sandboxes end with it, so a job is running exactly while its keeper is.
"""

import contextlib
import os
import platform
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from goalrun.errors import EnvironmentFaultError, GoalrunError, UnfitNodeError, blaming_the_node
from goalrun.jobs.folder import KEEPING, STARTING, WAITING_FOR_GPU, JobFolder, Progress
from goalrun.jobs.order import Fault, Order, Receipt, read, write
from goalrun.jobs.spawning import STOPPED
from goalrun.placement.parcels import verify
from goalrun.placement.wiping import wiped_after
from goalrun.presence import sign
from goalrun.records.events import Checkpoint, Ran
from goalrun.relay.meter import Meter
from goalrun.sandbox import gpus, packages
from goalrun.sandbox.choose import Needs, check_confinement, open_engine
from goalrun.sandbox.stage import Stage
from goalrun.scoring.rig import RUNNING, Outlets, Watcher
from goalrun.scoring.wall import Wall
from goalrun.spending import Purse
from goalrun.storage.trees import Checksums, digest_of


class _Reporter(Watcher):
    def __init__(self, job: JobFolder, progress: Progress) -> None:
        self._job = job
        self.progress = progress
        self._log = Path(progress.log).open("ab", buffering=0) if progress.log else None  # noqa: SIM115
        self.is_listening = bool(self._log)

    def enter(self, phase: str) -> None:
        self.progress = replace(self.progress, phase=phase)
        self.hear(f"== {phase}\n".encode())
        if self._log and phase == RUNNING:
            self.progress = replace(self.progress, run_at=self._log.tell())
        with contextlib.suppress(OSError):  # a full disk must not end hours of work
            self._job.report(self.progress)

    def hear(self, printed: bytes) -> None:
        with contextlib.suppress(OSError):
            if self._log:
                self._log.write(printed)


def _outlets(order: Order) -> Outlets | None:
    if not order.site.endpoint:
        return None
    from goalrun.relay.relay import Desk
    from goalrun.scoring.relays import Relays

    meter = Meter(order.meter)
    purse = Purse(order.caps, lambda: meter.total(order.reading))
    return Relays(Desk(order.site.endpoint, purse, meter), order.site.rig.goal.model)


def _measure(job: JobFolder) -> None:
    order, progress = read(job.order, Order), job.progress
    assert progress
    site, reporter = order.site, _Reporter(job, replace(progress, began=time.time()))
    check = partial(verify, order.parcels, Checksums(order.checksums), platform.node())
    with contextlib.ExitStack() as held:
        scratch = site.vault
        if order.is_batch:  # sockets and locks need the node's own disk
            scratch = _nodes_scratch()
            reporter.enter(STARTING)
        elif site.gpus.count:
            reporter.enter(WAITING_FOR_GPU)
        with blaming_the_node() if order.is_batch else contextlib.nullcontext():
            cards = held.enter_context(gpus.leased(site.gpus, scratch / "gpus"))
            described = tuple(f"{it.index}: {it.model}, driver {it.driver}" for it in cards)
            reporter.progress = replace(reporter.progress, gpus=described, began=time.time())
            stage = held.enter_context(contextlib.closing(Stage(scratch / "stages")))
            if order.parcels:
                packages.never_install()
                held.enter_context(wiped_after(stage.path))
            needs = Needs(private=(site.root, site.vault), unpacked=site.vault / "images")
            engine = open_engine(site.sandbox, needs, stage, {site.sandbox: site.image})
            held.callback(engine.close)
            wall = Wall(site.rig, engine, stage, _outlets(order), cards, reporter)
            held.callback(wall.close)
            if order.is_batch:
                check_confinement(engine)
        check()
        run = wall.measure(order.task)
        if order.is_batch and run.score:
            reporter.enter(KEEPING)
        wall.close()
        check()
        ran = None
        if site.rig.goal.is_long:
            checkpoint = _kept(wall.out, job) if site.rig.views.is_dev else None
            ran = Ran(job.name, described, job.curves(), checkpoint)
        write(job.result, Receipt.of(run, ran))  # before anything else can go wrong


def _nodes_scratch() -> Path:
    """The same for every job, so that each sweeps up what a killed one has left."""
    folder = Path(tempfile.gettempdir(), f"goalrun-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    if (found := folder.lstat()).st_uid != os.getuid() or found.st_mode & 0o077:
        raise UnfitNodeError(f"{folder} is not a private folder of yours. Have it removed.")
    return folder


def _kept(out: Path, job: JobFolder) -> Checkpoint | None:
    if not (files := Checksums().of_tree(out)):
        return None
    shutil.move(out, job.out)
    return Checkpoint(digest_of(files), sum((job.out / it).stat().st_size for it in files))


def main(folder: str, mark: str | None = None) -> None:
    job = JobFolder(Path(folder))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if mark:
            sign(int(mark))
        _measure(job)
    except (GoalrunError, OSError) as error:
        known = error if isinstance(error, GoalrunError) else EnvironmentFaultError(str(error))
        if not job.result.exists():
            write(job.result, Receipt(Fault.of(known)))
    except KeyboardInterrupt:
        sys.exit(STOPPED)


if __name__ == "__main__":
    main(*sys.argv[1:])
