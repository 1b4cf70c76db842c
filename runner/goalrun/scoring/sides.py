"""The sandboxes on the two sides of a wall: what each is shown, and keeping them warm."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

from goalrun.background import in_background
from goalrun.goal.model import Goal
from goalrun.sandbox.base import (
    MAX_STDOUT,
    Engine,
    Gpu,
    Layout,
    Sandbox,
    SandboxLostError,
)
from goalrun.sandbox.stage import Stage
from goalrun.scoring.rig import Outlets, Rig, Watcher
from goalrun.scoring.slot import SolutionSlot, empty
from goalrun.scoring.stand_ins import stand_ins
from goalrun.storage.snapshots import Snapshot


def is_linked(goal: Goal) -> bool:
    """Whether solution and scorer run at the same time."""
    return bool(goal.serve or (goal.wall and (goal.score_function or goal.stand_in)))


def has_stand_ins(goal: Goal) -> bool:
    return bool(goal.stand_in and goal.wall)


class Sides:
    def __init__(
        self,
        rig: Rig,
        engine: Engine,
        stage: Stage,
        outlets: Outlets,
        gpus: tuple[Gpu, ...],
        watcher: Watcher,
    ) -> None:
        self._rig, self._views, self._goal = rig, rig.views, rig.goal
        self._engine, self._stage, self._gpus = engine, stage, gpus
        self._outlets, self._watcher = outlets, watcher
        self.out = stage.folder()
        self.earlier = SolutionSlot(stage.folder(), "earlier", False) if rig.goal.pairwise else None
        self.is_interrupted = False
        self._slot: SolutionSlot | None = None
        self._stand_ins: SolutionSlot | None = None
        self._sandboxes: dict[str, Sandbox] = {}  # by role

    @property
    def solution(self) -> Sandbox:
        return self._sandboxes["solution"]

    @property
    def scorer(self) -> Sandbox:
        return self._sandboxes["scorer"]

    @property
    def lint(self) -> Sandbox:
        """Tests run the solution's code, so this sandbox too is shown nothing secret."""
        assert self._slot
        if "lint" not in self._sandboxes:
            public = {"harness": self._views.public_harness, "eval/dev": self._views.public_inputs}
            shown = {self._goal.solution: self._slot.mount, **public}
            self._launch({"lint": self._layout("solution", shown)})
        return self._sandboxes["lint"]

    def interrupt(self) -> None:
        self.is_interrupted = True
        for sandbox in list(self._sandboxes.values()):
            sandbox.interrupt()

    def close(self) -> None:
        closing, self._sandboxes = list(self._sandboxes.values()), {}
        for sandbox in closing:
            sandbox.interrupt()  # lets them shut down side by side
        for sandbox in closing:
            sandbox.close()

    def prepare(self, snapshot: Snapshot) -> None:
        is_file = self._goal.solution in snapshot.files
        if not self._slot or self._slot.is_file != is_file:
            self.close()
            self._slot = SolutionSlot(self._stage.folder(), self._goal.solution, is_file)
            if has_stand_ins(self._goal):
                self._stand_ins = SolutionSlot(self._stage.folder(), self._goal.solution, is_file)
        if not all(sandbox.reusable for sandbox in self._sandboxes.values()):
            self.close()
        self._slot.fill(snapshot)
        if self._stand_ins:
            self._stand_ins.fill(stand_ins(snapshot, self._views.modules))
        empty(self.out)
        if not self._sandboxes:
            self._start(self._slot)
        if self.is_interrupted:
            raise SandboxLostError("The sandbox was interrupted.")

    def _start(self, slot: SolutionSlot) -> None:
        goal, views = self._goal, self._views
        link = self._engine.new_link() if is_linked(goal) else None
        solution = {goal.solution: slot.mount}
        scorer = {"harness": views.harness, "eval/dev": views.inputs, "answers": views.answers}
        scorer |= {"out": self.out} | ({} if goal.wall else solution)
        scorer |= {goal.solution: self._stand_ins.mount} if self._stand_ins else {}
        scorer |= views.of(goal.scorers_own)
        scorer |= {"earlier": self.earlier.mount} if self.earlier else {}
        layouts = {
            "scorer": replace(
                self._layout("scorer", scorer), link=link, leads_link=True, keep_stdout=MAX_STDOUT
            )
        }
        if goal.run or goal.dry_run or link:
            layout = self._layout("solution", {**solution, "eval/dev": views.public_inputs})
            hear = self._watcher.hear if self._watcher.is_listening else None
            layouts["solution"] = replace(layout, link=link, on_output=hear)
        self._launch({role: self._outlets.fitted(role, it) for role, it in layouts.items()})

    def _layout(self, role: str, mounts: Mapping[str, Path]) -> Layout:
        return Layout(
            {**mounts, **self._rig.datasets, **self._views.of(self._goal.shared)},
            self._goal.limits,
            writes_out=role == "solution",
            gpus=self._gpus,
            packages=self._rig.packages.get(role),
        )

    def _launch(self, layouts: Mapping[str, Layout]) -> None:
        with ThreadPoolExecutor() as starters:
            starts = {role: starters.submit(self._engine.start, it) for role, it in layouts.items()}
        self._sandboxes |= {role: it.result() for role, it in starts.items() if not it.exception()}
        try:
            # Each waits for the other, so one that has died must be heard first.
            started = [start.result() for start in starts.values()]
            for ready in as_completed(in_background(it.wait_until_ready) for it in started):
                ready.result()
        except BaseException:
            self.close()
            raise
