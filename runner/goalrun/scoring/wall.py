"""A solution's sandbox and a scorer's, and the plain data that passes between them."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from goalrun.background import in_background
from goalrun.goal.model import LONG_SECONDS, Goal
from goalrun.sandbox.base import (
    MAX_STDOUT,
    Engine,
    Gpu,
    Job,
    Layout,
    Limits,
    Outcome,
    Sandbox,
    SandboxLostError,
)
from goalrun.sandbox.inside.calls import SOLUTION_AT_FAULT
from goalrun.sandbox.inside.stand_ins import RAISED
from goalrun.sandbox.stage import Stage
from goalrun.scoring import preloading
from goalrun.scoring.measurement import Failure, Measurement, Task, how_it_ended, readable
from goalrun.scoring.rig import DRY_RUN, LINT, RUNNING, SCORING, Outlets, Rig, Watcher
from goalrun.scoring.score_line import (
    BadScoreLineError,
    DeclaredFailureError,
    Score,
    parse_score_line,
)
from goalrun.scoring.slot import SolutionSlot, empty
from goalrun.scoring.stand_ins import stand_ins
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)

# So that a solution which hangs runs out of time before the scorer that waits for it.
_SCORER_HEAD_ROOM = 2.0


def is_linked(goal: Goal) -> bool:
    """Whether solution and scorer run at the same time."""
    return bool(goal.serve or (goal.wall and (goal.score_function or goal.stand_in)))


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
        self._rig, self._views = rig, rig.views
        self._goal = goal = rig.goal
        self._engine = engine
        self._stage = stage
        self._gpus = gpus
        self._watcher = watcher or Watcher()
        self._outlets = outlets or Outlets()
        self._linked = is_linked(goal)
        self.out = stage.folder()
        self._slot: SolutionSlot | None = None
        self._stand_ins: SolutionSlot | None = None
        self._earlier = SolutionSlot(stage.folder(), "earlier", False) if goal.pairwise else None
        self._sandboxes: dict[str, Sandbox] = {}  # by role
        self._interrupted = False
        given = self._views.others.values()
        self._wanted_by_harness = preloading.wanted_by_files([self._views.harness, *given])
        self._wanted_by_shared = preloading.wanted_by_files(self._views.of(goal.shared).values())

    def measure(self, task: Task) -> Measurement:
        return self._outlets.around(partial(self._persist, task))

    def is_under_way(self, task: Task) -> bool:
        return False

    def _persist(self, task: Task) -> Measurement:
        try:
            return self._attempt(task)
        except SandboxLostError as error:
            if self._interrupted or self._goal.is_long:
                raise SandboxLostError(f"{error}\nNothing was counted. Run this again.") from None
            log.warning("%s Trying once more in new sandboxes.", error)
        try:
            return self._attempt(task)
        except SandboxLostError:
            if self._interrupted:
                raise
            self.prepare(task.solution)  # raises if it is the machine that is at fault
            return Measurement(Failure("it brought its sandbox down twice"))

    def interrupt(self) -> None:
        self._interrupted = True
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
            if self._goal.stand_in and self._goal.wall:
                self._stand_ins = SolutionSlot(self._stage.folder(), self._goal.solution, is_file)
        if not all(sandbox.reusable for sandbox in self._sandboxes.values()):
            self.close()
        self._slot.fill(snapshot)
        if self._stand_ins:
            self._stand_ins.fill(stand_ins(snapshot, self._views.modules))
        empty(self.out)
        if not self._sandboxes:
            self._start(self._slot)
        if self._interrupted:
            raise SandboxLostError("The sandbox was interrupted.")

    def _start(self, slot: SolutionSlot) -> None:
        goal, views = self._goal, self._views
        link = self._engine.new_link() if self._linked else None
        solution = {goal.solution: slot.mount}
        scorer = {"harness": views.harness, "eval/dev": views.inputs, "answers": views.answers}
        scorer |= {"out": self.out} | ({} if goal.wall else solution)
        scorer |= {goal.solution: self._stand_ins.mount} if self._stand_ins else {}
        scorer |= views.of(goal.scorers_own)
        scorer |= {"earlier": self._earlier.mount} if self._earlier else {}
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
            for sandbox in reversed([start.result() for start in starts.values()]):
                sandbox.wait_until_ready()
        except BaseException:
            self.close()
            raise

    def _attempt(self, task: Task) -> Measurement:
        self.prepare(task.solution)
        if self._earlier:
            self._earlier.fill(task.earlier or Snapshot({}))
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
        self._sandboxes["solution"].begin(job)
        outcome = self._sandboxes["solution"].finish(self.out)
        empty(self.out)
        if outcome.ok:
            return None
        return _measured(_failure("its dry run", outcome, limits), [outcome])

    def _run(self, goal: Goal, task: Task) -> Measurement:
        env, runs = self._variables(task), list[Outcome]()
        self._watcher.enter(RUNNING)
        if goal.run:
            solution, seconds = self._sandboxes["solution"], goal.limits.seconds
            job = Job("command", goal.run, seconds, collect=True, salvage=goal.is_long, env=env)
            solution.begin(replace(job, preload=self._preloads(task.solution)[0]))
            runs.append(solution.finish(self.out))
            if not runs[-1].ok:
                return _measured(_failure("its run", runs[-1], goal.limits), runs)
            self._watcher.enter(SCORING)
        return _measured(self._score(goal, task.solution, env, runs), runs)

    def _lint(self, command: str) -> Failure | None:
        """Tests run the solution's code, so this sandbox too is shown nothing secret."""
        assert self._slot
        goal, views = self._goal, self._views
        if "lint" not in self._sandboxes:
            public = {"harness": views.public_harness, "eval/dev": views.public_inputs}
            self._launch(
                {"lint": self._layout("solution", {goal.solution: self._slot.mount, **public})}
            )
        self._watcher.enter(LINT)
        self._sandboxes["lint"].begin(Job("command", command, goal.limits.seconds))
        if (outcome := self._sandboxes["lint"].finish()).ok:
            return None
        said = readable(outcome.stdout, outcome.stderr)
        return Failure(f"`lint` {how_it_ended(outcome, goal.limits)}\n{said}".strip(), rule="lint")

    def _score(
        self, goal: Goal, snapshot: Snapshot, env: Mapping[str, str], runs: list[Outcome]
    ) -> Score | Failure:
        seconds, scorer = goal.limits.seconds, self._sandboxes["scorer"]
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
                scoring("host" if self._stand_ins else "command", goal.score, scorer_seconds)
            )
        if not self._linked:
            return self._verdict(scorer.finish())
        solution = self._sandboxes["solution"]
        if self._stand_ins:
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
        return self._verdict(scored) if runs[-1].ok else _failure("it", runs[-1], goal.limits)

    def _verdict(self, scorer: Outcome) -> Score | Failure:
        is_explained = (
            not self._stand_ins or b"\0" in scorer.stdout
        )  # or it is the harness's own status
        if self._linked and scorer.status == SOLUTION_AT_FAULT and is_explained:
            return Failure(readable(scorer.stdout.rpartition(b"\0")[2]))
        try:
            if not scorer.ok:
                raise BadScoreLineError(how_it_ended(scorer, self._goal.limits))
            if len(scorer.stdout) == MAX_STDOUT:
                raise BadScoreLineError(f"printed over {MAX_STDOUT // 2**20} MiB on stdout")
            printed, raised = scorer.stdout, b""
            if self._linked and self._stand_ins:
                printed, _, raised = printed.rpartition(RAISED)
            score = parse_score_line(printed, self._goal.metric or self._goal.bar.metric)
            # A harness that skips the calls that raise would reward raising on the hard ones.
            is_counted = score.cases is not None or score.failing_count is not None
            if raised and not is_counted and not self._goal.expects_errors:
                return Failure(f"{_SWALLOWED}\n{readable(raised)}")
            return score
        except DeclaredFailureError as error:
            return Failure(str(error))
        except BadScoreLineError as error:
            return Failure(
                f"the scorer {error}",
                in_scorer=True,
                scorer_log=readable(scorer.stdout.removesuffix(RAISED), scorer.stderr),
            )


_SWALLOWED = (
    "it raised, and the harness gave a score all the same. If the harness is meant to judge "
    "exceptions, its owner can set `expects_errors: true` in goal.md"
)


def _failure(subject: str, outcome: Outcome, limits: Limits) -> Failure:
    said = "" if outcome.limit == "output" else readable(outcome.stderr)
    return Failure(f"{subject} {how_it_ended(outcome, limits)}\n{said}".strip())


def _measured(result: Score | Failure, runs: list[Outcome]) -> Measurement:
    printed = readable(runs[-1].stdout, runs[-1].stderr) if runs else ""
    return Measurement(result, round(sum(run.seconds for run in runs), 4), printed)


def _module_of(snapshot: Snapshot, solution: str) -> str | None:
    for path in (solution, f"{solution}/__init__.py", f"{solution}/main.py"):
        if path in snapshot.files:
            return path if path.endswith(".py") else None
    modules = [path for path in snapshot.files if path.endswith(".py")]
    return modules[0] if len(modules) == 1 else None
