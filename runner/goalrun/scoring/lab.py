"""One command's sandboxes: its engine, its stage and a pool for each split."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from goalrun.campaign import Campaign
from goalrun.errors import UsageError, VoidError
from goalrun.goal.model import Goal
from goalrun.sandbox import gpus
from goalrun.sandbox.base import Engine, Job, Layout, Outcome
from goalrun.sandbox.choose import Needs, open_engine
from goalrun.sandbox.stage import Stage
from goalrun.scoring.pool import Measurer, Pool
from goalrun.scoring.rig import Rig
from goalrun.scoring.scoring_model import scoring_model
from goalrun.scoring.wall import Wall
from goalrun.storage import datasets
from goalrun.storage.freeze import Epoch, Views
from goalrun.text import some

if TYPE_CHECKING:
    from goalrun.relay.relay import Desk
    from goalrun.scoring.relays import Relays

log = logging.getLogger(__name__)

_MOST_WORKERS_BY_DEFAULT = 4


class Lab(contextlib.ExitStack):
    def __init__(self, campaign: Campaign, sandbox: str | None, frozen: Epoch | None) -> None:
        super().__init__()
        goal, settings = campaign.goal, campaign.settings
        self._campaign = campaign
        self._pools: dict[str, Pool] = {}
        self._gpus = gpus.Wanted(goal.limits.gpus, settings.gpu_names, settings.share_gpus)
        gpus.candidates(self._gpus)  # before an image is built or a model is paid
        self.model = scoring_model(campaign, frozen)
        self._desk = self.desk_for(self.model, goal.model.prefix) if self.model else None
        self.datasets = datasets.mounts_of(campaign.root, goal.datasets)
        campaign.vault.prepare()
        with contextlib.ExitStack() as opened:
            self.stage = Stage(campaign.vault.path / "stages")
            opened.callback(self.stage.close)
            images = frozen.images if frozen else {}
            self.engine = open_engine(sandbox, _needs(campaign), self.stage, images)
            opened.callback(self.engine.close)
            log.info("Sandbox: %s (%s)", self.engine.name, self.engine.image)
            wanted = {"solution": goal.packages.solution, "scorer": goal.packages.scorer}
            self._packages = {
                role: self.install(it, self.engine) for role, it in wanted.items() if it
            }
            if frozen:
                _check_packages(self.package_versions, frozen)
            self.push(opened.pop_all())
        if goal.is_long:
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

    def install(self, requirements: Sequence[str], engine: Engine) -> Path:
        from goalrun.sandbox import wheels

        outcome, _ = self._run_alone(
            engine, wheels.ASK_PYTHON, Layout({}, self._campaign.goal.limits, True), {}
        )
        if not outcome.ok:
            raise UsageError(f"The image has no python3, so it cannot use {some(requirements)}.")
        return wheels.installed(requirements, outcome.stdout.decode())

    def engine_on(self, image: str) -> Engine:
        """For a sandbox whose software is no part of a score."""
        needs = replace(_needs(self._campaign), image=image, dockerfile=None)
        engine = open_engine(self.engine.name, needs, self.stage, {})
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
        with contextlib.closing(Pool(lambda: self._measurer(rig), self._workers())) as pool:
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
        self, engine: Engine, command: str, layout: Layout, env: Mapping[str, str]
    ) -> tuple[Outcome, Path]:
        out = self.stage.folder()
        with contextlib.closing(engine.start(layout)) as box:
            box.wait_until_ready()
            box.begin(Job("command", command, layout.limits.seconds, collect=True, env=env))
            return box.finish(out), out

    def _measurer(self, rig: Rig) -> Measurer:
        if not rig.goal.is_long:
            return Wall(rig, self.engine, self.stage, self._outlets(rig))
        from goalrun.jobs.detached import Detached
        from goalrun.jobs.order import Site

        campaign = self._campaign
        site = Site(
            rig=rig,
            sandbox=self.engine.name,
            image=self.engine.image,
            root=campaign.root,
            vault=campaign.vault.path,
            gpus=self._gpus,
            endpoint=self._desk.endpoint if self._desk else None,
        )
        return Detached(site, campaign, self._workers(), self.engine, self.stage)

    def _outlets(self, rig: Rig) -> "Relays | None":
        if not self._desk:
            return None
        from goalrun.scoring.relays import Relays

        return Relays(self._desk, rig.goal.model)

    def _workers(self) -> int:
        goal = self._campaign.goal
        fitting = min(_MOST_WORKERS_BY_DEFAULT, (os.cpu_count() or 1) // goal.limits.cpus)
        return self._campaign.settings.workers or (1 if goal.is_long else max(1, fitting))


def _check_packages(found: Mapping[str, list[str]], frozen: Epoch) -> None:
    for role, versions in frozen.packages.items():
        if lost := sorted(set(versions) - set(found.get(role, ()))):
            raise VoidError(
                f"The score is void: this epoch's {role} ran with {some(lost)}, and now gets other "
                "versions. Declare the change with `goalrun epoch --reason TEXT`."
            )


def _needs(campaign: Campaign) -> Needs:
    goal, root = campaign.goal, campaign.root
    withheld = ("harness", "eval", "LOG.md", ".goalrun", ".goalrun-id", ".venv", goal.solution)
    return Needs(
        image=goal.image,
        dockerfile=root / goal.dockerfile if goal.dockerfile else None,
        gpu=bool(goal.limits.gpus),
        withheld_from_image=tuple(root / path for path in withheld),
        private=(root, campaign.vault.path),
    )
