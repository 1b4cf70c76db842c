"""The placement seam: one command's engine, and what measures for each of its pools."""

import contextlib
import os
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from goalrun.campaign import Campaign
from goalrun.errors import UsageError
from goalrun.sandbox import gpus, unpacked
from goalrun.sandbox.base import Engine, Launcher
from goalrun.sandbox.choose import Needs, open_engine
from goalrun.sandbox.stage import Stage
from goalrun.scoring.measurement import Task
from goalrun.scoring.pool import Measurer
from goalrun.scoring.rig import Rig
from goalrun.scoring.wall import Wall
from goalrun.storage import datasets
from goalrun.storage.trees import Checksums

if TYPE_CHECKING:
    from goalrun.jobs.order import Order
    from goalrun.jobs.posts import Post, Posts
    from goalrun.placement.parcels import Parcel
    from goalrun.placement.remote import Fleet
    from goalrun.relay.relay import Desk
    from goalrun.scoring.relays import Relays

_MOST_WORKERS_BY_DEFAULT, _MOST_ACTORS_BY_DEFAULT = 4, 256


def runs_as_jobs(campaign: Campaign) -> bool:
    """Whether a run outlives its controller."""
    return campaign.goal.is_long or campaign.settings.target.kind == "slurm"


class Place(contextlib.ExitStack):
    engine: Launcher
    _own: Engine  # the same, unless it is a fleet's

    def __init__(
        self,
        campaign: Campaign,
        stage: Stage,
        desk: "Desk | None",
        note_pause: Callable[[float], None],
    ) -> None:
        super().__init__()
        goal, settings = campaign.goal, campaign.settings
        self._campaign, self._stage, self._desk = campaign, stage, desk
        self._note_pause = note_pause
        self.target = settings.target
        self._gpus = gpus.Wanted(goal.limits.gpus, settings.gpu_names, settings.share_gpus)
        self._checksums_path = campaign.vault.checkout / "checksums-for-nodes"
        self._cores = os.cpu_count() or 1
        self._fleet: Fleet | None = None
        self._post: Post | None = None

    def open(self, sandbox: str | None, needs: Needs, frozen: dict[str, str]) -> None:
        """Whatever is lacking shows now, before an image is built or a model is paid."""
        if self.target.kind in ("ssh", "ray"):
            self._join_fleet(sandbox, needs, frozen)
            return
        if self.target.kind == "slurm":
            from goalrun.placement.slurm import Slurm

            self._post = slurm = Slurm(self.target, self._campaign.settings.slurm)
            if not self._campaign.jobs.all():  # a full queue must not keep one from being collected
                slurm.check_goal(self._campaign.goal)
        else:
            gpus.candidates(self._gpus)
        self.engine = self._own = self.enter_context(
            contextlib.closing(open_engine(sandbox, needs, self._stage, frozen))
        )
        if self._post and self.engine.name == "docker":
            self._unpack_image(needs)

    @property
    def has_own_engine(self) -> bool:
        """Whether `engine` is on this machine."""
        return not self._fleet

    @property
    def workers(self) -> int:
        goal = self._campaign.goal
        usual = {"slurm": _MOST_WORKERS_BY_DEFAULT, "ray": _MOST_ACTORS_BY_DEFAULT}.get(
            self.target.kind, min(_MOST_WORKERS_BY_DEFAULT, self._cores // goal.limits.cpus)
        )
        return self._campaign.settings.workers or (1 if goal.is_long else max(1, usual))

    def measurers(self, rig: Rig) -> Callable[[], Measurer]:
        if runs_as_jobs(self._campaign):
            return self._jobs_for(rig)
        if not self._fleet:
            return lambda: Wall(rig, self._own, self._stage, self._relays(rig))
        from goalrun.placement.line import Luggage
        from goalrun.placement.remote import RemoteWalls

        variables = self._desk.variables(rig.goal.model.prefix) if self._desk else None
        luggage = Luggage(self._parcels_of(rig), self._checksums, rig, variables)
        walls = RemoteWalls(self._fleet, luggage, partial(self._relays, rig), self._note_pause)
        return lambda: walls

    def _relays(self, rig: Rig) -> "Relays | None":
        if not self._desk:
            return None
        from goalrun.scoring.relays import Relays

        return Relays(self._desk, rig.goal.model)

    @cached_property
    def _checksums(self) -> Checksums:
        return Checksums(self._checksums_path)

    def _parcels_of(self, rig: Rig) -> "tuple[Parcel, ...]":
        from goalrun.placement.parcels import parcels_of, verify

        parcels = parcels_of(rig, self._checksums)
        if self.target.kind == "slurm":  # its jobs share this cache, and so need not hash again
            verify(parcels, self._checksums, "this machine")
        self._checksums.save()
        return parcels

    def _unpack_image(self, needs: Needs) -> None:
        from goalrun.placement.outfit import saved_image

        assert needs.unpacked
        if not unpacked.find(needs.unpacked, self.engine.image):
            archive = saved_image(self.engine.image, self._stage)
            unpacked.unpack(archive, needs.unpacked, self.engine.image)
            archive.unlink()

    def _join_fleet(self, sandbox: str | None, needs: Needs, frozen: dict[str, str]) -> None:
        from goalrun.placement.outfit import Outfitter, software_for
        from goalrun.placement.remote import RemoteLauncher

        campaign, target = self._campaign, self.target
        goal, patience = campaign.goal, campaign.settings.patience
        _refuse_what_cannot_move(campaign)
        own_cores = goal.limits.cpus * (target.kind == "ray")
        software = software_for(sandbox, frozen, needs, target.kind)
        outfit = Outfitter(software, needs, self._stage, self._gpus, own_cores)
        if target.kind == "ray":
            from goalrun.placement.ray_cluster import RayCluster

            self._fleet = RayCluster(target, outfit, goal.limits, patience, self._note_pause)
        else:
            from goalrun.placement.ssh import SshHost
            from goalrun.placement.ssh_jobs import SshJobs

            self._fleet = host = SshHost(target, outfit, patience, self._note_pause)
            self._post = SshJobs(target, host)
        self.callback(self._fleet.close)
        with self._fleet.borrowed(threading.Event()) as line:
            self._cores = line.facts.cores
        mounted = datasets.mounts_of(campaign.root, goal.datasets).values()
        self.engine = RemoteLauncher(self._fleet, outfit.software, self._checksums, mounted)

    @cached_property
    def _posts(self) -> "Posts":
        from goalrun.jobs.posts import Posts

        return self.enter_context(Posts({str(self.target): self._post} if self._post else {}))

    def _jobs_for(self, rig: Rig) -> Callable[[], Measurer]:
        from goalrun.jobs.detached import Detached
        from goalrun.jobs.order import Order, Site

        campaign, engine, post = self._campaign, self.engine, self._post
        endpoint = self._desk.endpoint if self._desk else None
        site = Site(
            rig, engine.name, engine.image, campaign.root, campaign.vault.path, self._gpus, endpoint
        )
        parcels = self._parcels_of(rig) if post else ()

        def order_for(task: Task) -> Order:
            spending = campaign.purse.caps, campaign.reading(), campaign.meter.path
            return Order(site, task, *spending, parcels, self._checksums_path if post else None)

        check = post.check if post else self._try_here
        return partial(
            Detached, order_for, campaign, self.workers, post, self._posts, check, self._note_pause
        )

    def _try_here(self, order: "Order") -> None:
        wall = Wall(order.site.rig, self._own, self._stage, gpus=gpus.unleased(self._gpus))
        with contextlib.closing(wall):
            wall.prepare(order.task.solution)


def _refuse_what_cannot_move(campaign: Campaign) -> None:
    goal, kind = campaign.goal, campaign.settings.target.kind
    if goal.is_long and kind == "ray":
        raise UsageError(
            "Ray is for short trials, and goal.md describes a long job: it has GPUs, a dry run or a "
            "time limit over ten minutes. Use --on slurm or --on ssh://HOST."
        )
    if goal.is_long and goal.model.roles:
        raise UsageError(
            "A long job that calls a model would need the key on the SSH host, and the key stays "
            "here. Run goalrun on that host, or use --on slurm."
        )
