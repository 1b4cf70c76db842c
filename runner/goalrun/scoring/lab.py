"""One command's sandboxes: its engine, its stage and a pool for each split."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.goal.model import Goal
from goalrun.sandbox.base import Job, Layout, Outcome
from goalrun.sandbox.choose import Needs, open_engine
from goalrun.sandbox.stage import Stage
from goalrun.scoring.pool import Pool
from goalrun.scoring.wall import Wall
from goalrun.storage.freeze import Epoch, Views

log = logging.getLogger(__name__)

_MOST_WORKERS_BY_DEFAULT = 4


class Lab(contextlib.ExitStack):
    def __init__(self, campaign: Campaign, sandbox: str | None, images: dict[str, str]) -> None:
        super().__init__()
        self._campaign = campaign
        self._pools: dict[str, Pool] = {}
        campaign.vault.prepare()
        with contextlib.ExitStack() as opened:
            self.stage = Stage(campaign.vault.path / "stages")
            opened.callback(self.stage.close)
            self.engine = open_engine(sandbox, _needs(campaign), self.stage, images)
            opened.callback(self.engine.close)
            self.push(opened.pop_all())
        log.info("Sandbox: %s (%s)", self.engine.name, self.engine.image)

    def views(self, epoch: Epoch, split: str) -> Views:
        return self._campaign.freezer.views(epoch, split, self._campaign.goal.hidden_paths)

    def pool(self, epoch: Epoch, split: str = "dev") -> Pool:
        """Warm until the command ends. Splits never share a sandbox."""
        if split not in self._pools:
            self._pools[split] = self.enter_context(self.new_pool(self.views(epoch, split)))
        return self._pools[split]

    @contextlib.contextmanager
    def new_pool(self, views: Views, scored_as: Goal | None = None) -> Iterator[Pool]:
        goal = scored_as or self._campaign.goal
        pool = Pool(lambda: Wall(goal, self.engine, self.stage, views), self._workers())
        with contextlib.closing(pool):
            yield pool

    def run_once(
        self, command: str, mounts: Mapping[str, Path], env: Mapping[str, str]
    ) -> tuple[Outcome, Path]:
        """Runs a command in a sandbox of its own. Returns its outcome and its out/."""
        limits, out = self._campaign.goal.limits, self.stage.folder()
        with contextlib.closing(self.engine.start(Layout(mounts, limits, writes_out=True))) as box:
            box.wait_until_ready()
            box.begin(Job("command", command, limits.seconds, collect=True, env=env))
            return box.finish(out), out

    def _workers(self) -> int:
        goal = self._campaign.goal
        fitting = min(_MOST_WORKERS_BY_DEFAULT, (os.cpu_count() or 1) // goal.limits.cpus)
        return self._campaign.settings.workers or (1 if goal.is_long else max(1, fitting))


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
