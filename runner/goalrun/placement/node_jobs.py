"""Long jobs on an SSH host. Each has a keeper there, so it outlives the connection."""

import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import msgspec

from goalrun.errors import EnvironmentFaultError
from goalrun.jobs.folder import Jobs, Progress, tail_of
from goalrun.jobs.order import Order, Receipt, read, write
from goalrun.jobs.spawning import spawn_keeper
from goalrun.placement.bench import Bench
from goalrun.placement.messages import CHUNK, Look, Sight
from goalrun.placement.parcels import relocated
from goalrun.placement.wiping import wiped_after
from goalrun.presence import terminate
from goalrun.sandbox.base import Engine
from goalrun.storage.trees import link_or_copy

_UNCOLLECTED_SECONDS = 30 * 86400


class NodeJobs(Jobs):
    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self._home = home
        for job in self.all():
            if job.state != "running":  # a power cut spares them
                shutil.rmtree(job.path / "secrets", ignore_errors=True)
                if job.mark.stat().st_mtime < time.time() - _UNCOLLECTED_SECONDS:
                    job.remove()

    def launch(self, name: str, order: Order, bench: Bench, engine: Engine) -> None:
        if (job := self.named(name)).mark.exists():
            return  # the answer to the first call was lost
        secrets = job.path / "secrets"
        secrets.mkdir(parents=True, exist_ok=True)
        with wiped_after(secrets) as held:
            own = tuple(
                msgspec.structs.replace(it, path=secrets / it.digest) if it.kind == "secret" else it
                for it in bench.copies
            )
            for copy, kept in zip(bench.copies, own, strict=True):
                if kept is not copy:
                    shutil.copytree(copy.path, kept.path, copy_function=link_or_copy)
            site = replace(
                order.site,
                rig=order.site.rig.moved(lambda it: relocated(bench.moved(it), bench.copies, own)),
                sandbox=engine.name,
                image=engine.image,
                root=self._home,
                vault=self._home,
            )
            write(
                job.order,
                replace(order, site=site, parcels=own, checksums=self._home / "checksums"),
            )
            log = str(job.path / "log") if site.rig.views.is_dev else None
            job.report(Progress(order.task.title, time.time(), log=log))
            spawn_keeper(job, held)

    def look(self, call: Look) -> Sight:
        job, printed = self.named(call.job), b""
        state = job.state  # first, so that the last of the log is not missed
        if (log := job.path / "log").exists():
            with log.open("rb") as file:
                printed = os.pread(file.fileno(), CHUNK, call.log_from)
        receipt = read(job.result, Receipt) if state == "finished" else None
        return Sight(state, job.progress, printed, tail_of(job.path / "errors", 1000), receipt)

    def drop(self, name: str) -> None:
        if not terminate((job := self.named(name)).mark):
            raise EnvironmentFaultError(f"Job {name} has not ended in a minute.")
        job.remove()
