"""Long jobs on an SSH host, from the controller's side."""

import contextlib
import os
import secrets
import shutil
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from goalrun.errors import EnvironmentFaultError
from goalrun.jobs.folder import JobFolder, Ticket
from goalrun.jobs.order import Order, Receipt, read, write
from goalrun.placement import messages as said
from goalrun.placement.line import Line, LineLostError, Luggage
from goalrun.placement.remote import RemoteWalls
from goalrun.placement.ssh import SshHost
from goalrun.placement.target import Target
from goalrun.storage.trees import Checksums, digest_of
from goalrun.text import one_line

_MOST_RECONNECTIONS = 3


class SshJobs:
    def __init__(self, target: Target, host: SshHost) -> None:
        self._target, self._host = target, host

    def check(self, order: Order) -> None:
        with contextlib.closing(self._walls(order)) as walls:
            walls.prepare(order.task.solution)

    def send(
        self, job: JobFolder, order: Order, lost: Sequence[Ticket], given_up: threading.Event
    ) -> None:
        name = f"{job.name}-{secrets.token_hex(4)}"

        def launch(line: Line) -> None:
            errand, sources = line.errand_for(order.task)
            call = said.Launch(walls.kit, name, replace(order, task=errand.task), errand)
            line.call(call, None, sources)

        job.file(Ticket(str(self._target), name))
        with contextlib.closing(self._walls(order, given_up)) as walls:
            walls.persist(launch, order.task.title)

    def look(self, job: JobFolder, ticket: Ticket, given_up: threading.Event) -> Ticket:
        progress, has_more = job.progress, True
        assert progress
        with open(progress.log or os.devnull, "r+b") as log:
            while has_more:
                # At its place and not at the end, since `status` may be copying the same part.
                sight: said.Sight = self._call(
                    said.Look(ticket.name, log.seek(0, 2)), said.Sight, given_up
                )
                has_more = log.write(sight.printed) == said.CHUNK
        if (
            sight.progress
            and (latest := structs.replace(sight.progress, log=progress.log)) != progress
        ):
            job.report(latest)
        if sight.receipt:
            ran = sight.receipt.ran and structs.replace(sight.receipt.ran, job=job.name)
            write(job.result, replace(sight.receipt, ran=ran))
        is_lost = sight.state == "lost"
        note = one_line(sight.errors, 500) if is_lost else ""
        return structs.replace(ticket, state=sight.state, note=note, is_retried=is_lost)

    def fetch(self, job: JobFolder, ticket: Ticket, given_up: threading.Event) -> None:
        for _ in range(_MOST_RECONNECTIONS):
            with contextlib.suppress(LineLostError):
                return self._fetch(job, ticket, given_up)
        return self._fetch(job, ticket, given_up)

    def _fetch(self, job: JobFolder, ticket: Ticket, given_up: threading.Event) -> None:
        ran = read(job.result, Receipt).ran
        if ran and ran.checkpoint and not job.out.is_dir():
            draft = job.path / "arriving"
            shutil.rmtree(draft, ignore_errors=True)
            with self._host.borrowed(given_up) as line:
                line.fetch(ticket.name, draft, given_up)
            if digest_of(Checksums().of_tree(draft)) != ran.checkpoint.digest:
                job.remove()
                raise EnvironmentFaultError(
                    f"The output of job {job.name} was changed on {self._target} after it ended. "
                    "Nothing was counted. Run this again to launch it anew."
                )
            draft.rename(job.out)
        self._call(said.Drop(ticket.name), None, given_up)

    def cancel(self, ticket: Ticket) -> None:
        self._call(said.Drop(ticket.name), None, threading.Event())

    def _walls(self, order: Order, given_up: threading.Event | None = None) -> RemoteWalls:
        luggage = Luggage(order.parcels, Checksums(order.checksums), order.site.rig)
        return RemoteWalls(self._host, luggage, given_up=given_up)

    def _call(self, call: said.Call, kind: Any, given_up: threading.Event) -> Any:
        with self._host.borrowed(given_up) as line:
            return line.call(call, kind)
