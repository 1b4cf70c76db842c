"""The jobs that measure a solution, from its lint to its score."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import msgspec

from goalrun.background import in_background
from goalrun.goal.model import LONG_SECONDS, Goal
from goalrun.sandbox.base import Engine, Gpu, Job, Outcome, SandboxLostError
from goalrun.sandbox.stage import Stage
from goalrun.scoring import preloading
from goalrun.scoring.measurement import Failure, Measurement, Task, how_it_ended, readable
from goalrun.scoring.outcomes import failure_of, measured, verdict_of
from goalrun.scoring.rig import DRY_RUN, LINT, RUNNING, SCORING, Outlets, Rig, Watcher
from goalrun.scoring.score_line import Score
from goalrun.scoring.sides import Sides, has_stand_ins, is_linked
from goalrun.scoring.slot import empty
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)

# So that a solution which hangs runs out of time before the scorer that waits for it.
_SCORER_HEAD_ROOM = 2.0


class Wall:
    """Measures one solution at a time, on one split, and stays warm in between."""

    def __init__(
        self,
        rig: Rig,
        engine: Engine,
        stage: Stage,
        outlets: Outlets | None = None,
        gpus: tuple[Gpu, ...] = (),
        watcher: Watcher | None = None,
    ) -> None:
        self._rig, self._goal = rig, rig.goal
        self._watcher = watcher or Watcher()
        self._outlets = outlets or Outlets()
        self._sides = Sides(rig, engine, stage, self._outlets, gpus, self._watcher)
        self._linked = is_linked(rig.goal)
        self.out = self._sides.out
        views, given = rig.views, rig.views.others.values()
        self._wanted_by_harness = preloading.wanted_by_files([views.harness, *given])
        self._wanted_by_shared = preloading.wanted_by_files(views.of(rig.goal.shared).values())

    def measure(self, task: Task) -> Measurement:
        return self._outlets.around(partial(self._persist, task))

    def is_under_way(self, task: Task) -> bool:
        return False

    def _persist(self, task: Task) -> Measurement:
        try:
            return self._attempt(task)
        except SandboxLostError as error:
            if self._sides.is_interrupted or self._goal.is_long:
                raise SandboxLostError(f"{error}\nNothing was counted. Run this again.") from None
            log.warning("%s Trying once more in new sandboxes.", error)
        try:
            return self._attempt(task)
        except SandboxLostError:
            if self._sides.is_interrupted:
                raise
            self.prepare(task.solution)  # raises if it is the machine that is at fault
            return Measurement(Failure("it brought its sandbox down twice"))

    def prepare(self, snapshot: Snapshot) -> None:
        self._sides.prepare(snapshot)

    def interrupt(self) -> None:
        self._sides.interrupt()

    def close(self) -> None:
        self._sides.close()

    def _attempt(self, task: Task) -> Measurement:
        self.prepare(task.solution)
        if self._sides.earlier:
            self._sides.earlier.fill(task.earlier or Snapshot({}))
        goal = self._goal
        try:
            if task.screening != "none" and goal.lint and (failure := self._lint(goal.lint)):
                return Measurement(failure)
            if goal.dry_run and (failed := self._dry_run(goal.dry_run, task)):
                return failed
            if task.screening in ("screen", "audit") and goal.stages:
                return self._through_stages(task)
            return self._run(goal, task)
        except BaseException:
            self.close()  # the two sides may be out of step
            raise

    def _through_stages(self, task: Task) -> Measurement:
        goal, values, passed = self._goal, tuple[float, ...](), True
        for place, stage in enumerate(goal.stages, 1):
            run = self._run(goal.at_stage(stage), task)
            if isinstance(run.result, Failure):
                reason = f"at stage {place}, {run.result.reason}"
                return replace(run, result=replace(run.result, reason=reason, rule="stage"))
            values += (value := run.result.composite,)
            if stage.threshold is not None and goal.merit(value) < goal.merit(stage.threshold):
                passed = False
                if task.screening != "audit":
                    reason = f"stage {place} gave it {value:.6g}, and its threshold is {stage.threshold:g}"
                    return Measurement(
                        Failure(reason, rule="stage"), stages=values, passed_stages=False
                    )
            self.prepare(task.solution)
        return replace(self._run(goal, task), stages=values, passed_stages=passed)

    def _variables(self, task: Task) -> dict[str, str]:
        optional = {"GOALRUN_PORT": self._goal.port, "GOALRUN_SLICE": task.slice}
        return {"GOALRUN_SEED": str(task.seed)} | {
            name: str(it) for name, it in optional.items() if it
        }

    def _preloads(self, snapshot: Snapshot) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The solution's, and the scorer's. Who knows what a package imports."""
        packages, anything = self._rig.packages, preloading.EVERYTHING
        solution = (
            anything
            if "solution" in packages
            else preloading.wanted_by_solution(snapshot) | self._wanted_by_shared
        )
        scorer = anything if "scorer" in packages else self._wanted_by_harness
        if not self._goal.wall:
            scorer |= solution
        return preloading.to_preload(solution, scorer), preloading.to_preload(scorer, solution)

    def _dry_run(self, command: str, task: Task) -> Measurement | None:
        """What it came to, if it failed."""
        self._watcher.enter(DRY_RUN)
        limits = self._goal.limits
        limits = msgspec.structs.replace(limits, seconds=min(limits.seconds, LONG_SECONDS))
        # Collected too, so that an out/ which cannot cross is found now and not hours later.
        job = Job("command", command, limits.seconds, collect=True, env=self._variables(task))
        self._sides.solution.begin(job)
        outcome = self._sides.solution.finish(self.out)
        empty(self.out)
        if outcome.ok:
            return None
        return measured(failure_of("its dry run", outcome, limits), [outcome])

    def _run(self, goal: Goal, task: Task) -> Measurement:
        env, runs = self._variables(task), list[Outcome]()
        self._watcher.enter(RUNNING)
        if goal.run:
            solution, seconds = self._sides.solution, goal.limits.seconds
            job = Job("command", goal.run, seconds, collect=True, salvage=goal.is_long, env=env)
            solution.begin(replace(job, preload=self._preloads(task.solution)[0]))
            runs.append(solution.finish(self.out))
            if not runs[-1].ok:
                return measured(failure_of("its run", runs[-1], goal.limits), runs)
            self._watcher.enter(SCORING)
        return measured(self._score(goal, task.solution, env, runs), runs)

    def _lint(self, command: str) -> Failure | None:
        goal, sandbox = self._goal, self._sides.lint
        self._watcher.enter(LINT)
        sandbox.begin(Job("command", command, goal.limits.seconds))
        if (outcome := sandbox.finish()).ok:
            return None
        said = readable(outcome.stdout, outcome.stderr)
        return Failure(f"`lint` {how_it_ended(outcome, goal.limits)}\n{said}".strip(), rule="lint")

    def _score(
        self, goal: Goal, snapshot: Snapshot, env: Mapping[str, str], runs: list[Outcome]
    ) -> Score | Failure:
        seconds, scorer = goal.limits.seconds, self._sides.scorer
        job, scoring = (
            partial(
                Job, linked=self._linked, live=bool(goal.serve), port=goal.port, env=env, preload=it
            )
            for it in self._preloads(snapshot)
        )
        module = None
        if (
            goal.score_function
            and not goal.serve
            and not (module := _module_of(snapshot, goal.solution))
        ):
            return Failure("it has no __init__.py, main.py or single Python file to call")
        scorer_seconds = seconds + _SCORER_HEAD_ROOM * self._linked
        if goal.score_function:
            path, function = goal.score_function
            scorer.begin(scoring("score", path, scorer_seconds, function, module))
        else:
            scorer.begin(
                scoring("host" if has_stand_ins(goal) else "command", goal.score, scorer_seconds)
            )
        if not self._linked:
            return verdict_of(scorer.finish(), self._goal)
        solution = self._sides.solution
        if has_stand_ins(goal):
            solution.begin(job("remote", "", seconds))
        else:
            solution.begin(job("answer" if module else "serve", module or str(goal.serve), seconds))
        # A judge's calls are answered only while its sandbox is being listened to.
        judging = in_background(scorer.finish) if "scorer" in goal.model.roles else None
        try:
            runs.append(solution.finish())
        except BaseException:
            if judging:
                scorer.interrupt()
                judging.exception()
            raise
        scored = judging.result() if judging else scorer.finish()
        return (
            verdict_of(scored, self._goal)
            if runs[-1].ok
            else failure_of("it", runs[-1], goal.limits)
        )


def _module_of(snapshot: Snapshot, solution: str) -> str | None:
    for path in (solution, f"{solution}/__init__.py", f"{solution}/main.py"):
        if path in snapshot.files:
            return path if path.endswith(".py") else None
    modules = [path for path in snapshot.files if path.endswith(".py")]
    return modules[0] if len(modules) == 1 else None
