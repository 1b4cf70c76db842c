"""One command's sandboxes: its engine, its stage and a pool for each split."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from goalrun.campaign import Campaign
from goalrun.errors import UsageError, VoidError
from goalrun.goal.model import Goal
from goalrun.placement.places import Place, runs_as_jobs
from goalrun.sandbox.base import Job, Launcher, Layout, Outcome
from goalrun.sandbox.choose import Needs, open_engine
from goalrun.sandbox.stage import Stage
from goalrun.scoring.pool import Pool
from goalrun.scoring.rig import Rig
from goalrun.scoring.scoring_model import scoring_model
from goalrun.storage import datasets
from goalrun.storage.freeze import Epoch, Views
from goalrun.text import some

if TYPE_CHECKING:
    from goalrun.relay.relay import Desk

log = logging.getLogger(__name__)


class Lab(contextlib.ExitStack):
    def __init__(
        self,
        campaign: Campaign,
        sandbox: str | None,
        frozen: Epoch | None,
        note_pause: Callable[[float], None],
    ) -> None:
        super().__init__()
        goal = campaign.goal
        self._campaign = campaign
        self._pools: dict[str, Pool] = {}
        self.model = scoring_model(campaign, frozen)
        self._desk = self.desk_for(self.model, goal.model.prefix) if self.model else None
        self.datasets = datasets.mounts_of(campaign.root, goal.datasets)
        campaign.vault.prepare()
        with contextlib.ExitStack() as opened:
            opened.callback(campaign.freezer.release)
            self.stage = Stage(campaign.vault.path / "stages")
            opened.callback(self.stage.close)
            self._place = opened.enter_context(Place(campaign, self.stage, self._desk, note_pause))
            self._place.open(sandbox, _needs(campaign), frozen.images if frozen else {})
            self.engine, target = self._place.engine, self._place.target
            where = f", on {target}" * (target.kind != "here")
            log.info("Sandbox: %s (%s)%s", self.engine.name, self.engine.image, where)
            wanted = {"solution": goal.packages.solution, "scorer": goal.packages.scorer}
            self._packages = {
                role: self.install(it, self.engine) for role, it in wanted.items() if it
            }
            if frozen:
                _check_packages(self.package_versions, frozen)
            self.push(opened.pop_all())
        if runs_as_jobs(campaign):
            self.enter_context(campaign.jobs.collecting())

    @cached_property
    def package_versions(self) -> dict[str, list[str]]:
        if not self._packages:
            return {}
        from goalrun.sandbox.wheels import versions_in

        return {role: versions_in(folder) for role, folder in self._packages.items()}

    def desk_for(
        self, model: str, prefix: str | None = None, payer: Campaign | None = None
    ) -> "Desk":
        from goalrun.endpoint import endpoint_of
        from goalrun.relay.relay import Desk

        payer = payer or self._campaign
        endpoint = endpoint_of(payer.settings, payer.settings.model_named(model), prefix)
        payer.purse.check_prices(endpoint.model)
        return Desk(endpoint, payer.purse, payer.meter)

    def install(self, requirements: Sequence[str], engine: Launcher) -> Path:
        from goalrun.sandbox import wheels

        outcome, _ = self._run_alone(
            engine, wheels.ASK_PYTHON, Layout({}, self._campaign.goal.limits, True), {}
        )
        if not outcome.ok:
            raise UsageError(f"The image has no python3, so it cannot use {some(requirements)}.")
        return wheels.installed(requirements, outcome.stdout.decode())

    def engine_for_agent(self, image: str | None) -> Launcher:
        """On this machine, wherever trials run. Its software is no part of a score."""
        needs, name = replace(_needs(self._campaign), gpu=False), None
        if image:
            needs, name = replace(needs, image=image, dockerfile=None, archive=None), "docker"
        elif self._place.has_own_engine:
            return self.engine
        engine = open_engine(name, needs, self.stage, {})
        self.callback(engine.close)
        return engine

    def views(self, epoch: Epoch, split: str) -> Views:
        return self._campaign.freezer.views(epoch, split, self._campaign.goal.hidden_paths)

    def pool(self, epoch: Epoch, split: str = "dev") -> Pool:
        """Warm until the command ends. Splits never share a sandbox."""
        if split not in self._pools:
            self._pools[split] = self.enter_context(self.new_pool(self.views(epoch, split)))
        return self._pools[split]

    @contextlib.contextmanager
    def new_pool(self, views: Views, scored_as: Goal | None = None) -> Iterator[Pool]:
        rig = Rig(scored_as or self._campaign.goal, views, self.datasets, self._packages)
        with contextlib.closing(Pool(self._place.measurers(rig), self._place.workers)) as pool:
            yield pool

    def run_once(
        self, command: str, mounts: Mapping[str, Path], env: Mapping[str, str]
    ) -> tuple[Outcome, Path]:
        """Runs one of the harness's commands. Returns its outcome and its out/."""
        layout = Layout(
            {**mounts, **self.datasets},
            self._campaign.goal.limits,
            writes_out=True,
            packages=self._packages.get("scorer"),
        )
        return self._run_alone(self.engine, command, layout, env)

    def _run_alone(
        self, engine: Launcher, command: str, layout: Layout, env: Mapping[str, str]
    ) -> tuple[Outcome, Path]:
        out = self.stage.folder()
        with contextlib.closing(engine.start(layout)) as box:
            box.wait_until_ready()
            box.begin(Job("command", command, layout.limits.seconds, collect=True, env=env))
            return box.finish(out), out


def _check_packages(found: Mapping[str, list[str]], frozen: Epoch) -> None:
    for role, versions in frozen.packages.items():
        if lost := sorted(set(versions) - set(found.get(role, ()))):
            raise VoidError(
                f"The score is void: this epoch's {role} ran with {some(lost)}, and now gets other "
                "versions. Declare the change with `goalrun epoch --reason TEXT`."
            )


def _needs(campaign: Campaign) -> Needs:
    goal, root, archive = campaign.goal, campaign.root, campaign.settings.image_archive
    withheld = ("harness", "eval", "LOG.md", ".goalrun", ".goalrun-id", ".venv", goal.solution)
    return Needs(
        image=goal.image,
        dockerfile=root / goal.dockerfile if goal.dockerfile else None,
        gpu=bool(goal.limits.gpus),
        withheld_from_image=tuple(root / path for path in withheld),
        private=(root, campaign.vault.path),
        archive=root / os.path.expanduser(archive) if archive else None,
        unpacked=campaign.vault.path / "images",
    )
