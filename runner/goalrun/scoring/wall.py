"""A solution's sandbox and a scorer's, and the plain data that passes between them."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from goalrun.goal.model import Goal
from goalrun.sandbox.base import MAX_STDOUT, Engine, Job, Layout, Outcome, Sandbox, SandboxLostError
from goalrun.sandbox.inside.calls import SOLUTION_AT_FAULT
from goalrun.sandbox.stage import Stage
from goalrun.scoring.measurement import Failure, Measurement, Screening, how_it_ended, readable
from goalrun.scoring.score_line import (
    BadScoreLineError,
    DeclaredFailureError,
    Score,
    parse_score_line,
)
from goalrun.scoring.slot import SolutionSlot, empty
from goalrun.storage.freeze import Views
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)

# So that a solution which hangs runs out of time before the scorer that waits for it.
_SCORER_HEAD_ROOM = 2.0


class Wall:
    """Measures one solution at a time, on one split, and stays warm in between."""

    def __init__(self, goal: Goal, engine: Engine, stage: Stage, views: Views) -> None:
        self._goal = goal
        self._engine = engine
        self._stage = stage
        self._views = views
        self._linked = bool(goal.serve or (goal.wall and goal.score_function))
        self._out = stage.folder()
        self._slot: SolutionSlot | None = None
        self._sandboxes: dict[str, Sandbox] = {}  # by role
        self._interrupted = False

    def measure(
        self, snapshot: Snapshot, seed: int = 0, screening: Screening = "none"
    ) -> Measurement:
        """The snapshot must hold regular files only."""
        try:
            return self._attempt(snapshot, seed, screening)
        except SandboxLostError as error:
            if self._interrupted or self._goal.is_long:
                raise
            log.warning("%s Trying once more in new sandboxes.", error)
        try:
            return self._attempt(snapshot, seed, screening)
        except SandboxLostError:
            if self._interrupted:
                raise
            self.prepare(snapshot)  # raises if it is the machine that is at fault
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
        if not all(sandbox.reusable for sandbox in self._sandboxes.values()):
            self.close()
        self._slot.fill(snapshot)
        empty(self._out)
        if not self._sandboxes:
            self._start(self._slot)
        if self._interrupted:
            raise SandboxLostError("The sandbox was interrupted.")

    def _start(self, slot: SolutionSlot) -> None:
        goal, views = self._goal, self._views
        link = self._engine.new_link() if self._linked else None
        solution = {goal.solution: slot.mount}
        scorer = {"harness": views.harness, "eval/dev": views.inputs, "answers": views.answers}
        scorer |= {"out": self._out} | ({} if goal.wall else solution)
        layouts = {
            "scorer": Layout(
                scorer, goal.limits, link=link, leads_link=True, keep_stdout=MAX_STDOUT
            )
        }
        if goal.run or goal.dry_run or link:
            mounts = {**solution, "eval/dev": views.public_inputs}
            layouts["solution"] = Layout(mounts, goal.limits, writes_out=True, link=link)
        self._launch(layouts)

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

    def _attempt(self, snapshot: Snapshot, seed: int, screening: Screening) -> Measurement:
        self.prepare(snapshot)
        goal = self._goal
        try:
            if screening != "none" and goal.lint and (failure := self._lint(goal.lint)):
                return Measurement(failure)
            if screening in ("screen", "audit") and goal.stages:
                return self._through_stages(snapshot, seed, screening == "audit")
            return self._run(goal, snapshot, seed)
        except BaseException:
            self.close()  # the two sides may be out of step
            raise

    def _through_stages(self, snapshot: Snapshot, seed: int, audit: bool) -> Measurement:
        goal, values, passed = self._goal, tuple[float, ...](), True
        for place, stage in enumerate(goal.stages, 1):
            run = self._run(goal.at_stage(stage), snapshot, seed)
            if isinstance(run.result, Failure):
                reason = f"at stage {place}, {run.result.reason}"
                return replace(run, result=replace(run.result, reason=reason, rule="stage"))
            values += (value := run.result.composite,)
            if stage.threshold is not None and goal.merit(value) < goal.merit(stage.threshold):
                passed = False
                if not audit:
                    reason = f"stage {place} gave it {value:.6g}, and its threshold is {stage.threshold:g}"
                    return Measurement(
                        Failure(reason, rule="stage"), stages=values, passed_stages=False
                    )
            self.prepare(snapshot)
        return replace(self._run(goal, snapshot, seed), stages=values, passed_stages=passed)

    def _run(self, goal: Goal, snapshot: Snapshot, seed: int) -> Measurement:
        env = {"GOALRUN_SEED": str(seed)} | ({"GOALRUN_PORT": str(goal.port)} if goal.port else {})
        runs: list[Outcome] = []
        for name, command in (("dry run", goal.dry_run), ("run", goal.run)):
            if command:
                job = Job("command", command, goal.limits.seconds, collect=name == "run", env=env)
                self._sandboxes["solution"].begin(job)
                runs.append(self._sandboxes["solution"].finish(self._out))
                if not runs[-1].ok:
                    return _measured(self._failure(f"its {name}", runs[-1]), runs)
        return _measured(self._score(goal, snapshot, env, runs), runs)

    def _lint(self, command: str) -> Failure | None:
        """Tests run the solution's code, so this sandbox too is shown nothing secret."""
        assert self._slot
        goal, views = self._goal, self._views
        if "lint" not in self._sandboxes:
            public = {"harness": views.public_harness, "eval/dev": views.public_inputs}
            self._launch(
                {
                    "lint": Layout(
                        {goal.solution: self._slot.mount, **public}, goal.limits, writes_out=True
                    )
                }
            )
        self._sandboxes["lint"].begin(Job("command", command, goal.limits.seconds))
        if (outcome := self._sandboxes["lint"].finish()).ok:
            return None
        said = readable(outcome.stdout, outcome.stderr)
        return Failure(f"`lint` {how_it_ended(outcome, goal.limits)}\n{said}".strip(), rule="lint")

    def _score(
        self, goal: Goal, snapshot: Snapshot, env: Mapping[str, str], runs: list[Outcome]
    ) -> Score | Failure:
        seconds, scorer = goal.limits.seconds, self._sandboxes["scorer"]
        job = partial(Job, linked=self._linked, live=bool(goal.serve), port=goal.port, env=env)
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
            scorer.begin(job("score", path, scorer_seconds, function, module))
        else:
            scorer.begin(job("command", goal.score, scorer_seconds))
        if not self._linked:
            return self._verdict(scorer.finish())
        solution = self._sandboxes["solution"]
        solution.begin(
            job("answer", module, seconds) if module else job("serve", str(goal.serve), seconds)
        )
        runs.append(solution.finish())
        scored = scorer.finish()
        return self._verdict(scored) if runs[-1].ok else self._failure("it", runs[-1])

    def _failure(self, subject: str, outcome: Outcome) -> Failure:
        reason = f"{subject} {how_it_ended(outcome, self._goal.limits)}"
        said = "" if outcome.limit == "output" else readable(outcome.stderr)
        return Failure(f"{reason}\n{said}".strip())

    def _verdict(self, scorer: Outcome) -> Score | Failure:
        if self._linked and scorer.status == SOLUTION_AT_FAULT:
            return Failure(readable(scorer.stdout))
        try:
            if not scorer.ok:
                raise BadScoreLineError(how_it_ended(scorer, self._goal.limits))
            if len(scorer.stdout) == MAX_STDOUT:
                raise BadScoreLineError(f"printed over {MAX_STDOUT // 2**20} MiB on stdout")
            return parse_score_line(scorer.stdout)
        except DeclaredFailureError as error:
            return Failure(str(error))
        except BadScoreLineError as error:
            return Failure(
                f"the scorer {error}",
                in_scorer=True,
                scorer_log=readable(scorer.stdout, scorer.stderr),
            )


def _measured(result: Score | Failure, runs: list[Outcome]) -> Measurement:
    printed = readable(runs[-1].stdout, runs[-1].stderr) if runs else ""
    return Measurement(result, round(sum(run.seconds for run in runs), 4), printed)


def _module_of(snapshot: Snapshot, solution: str) -> str | None:
    for path in (solution, f"{solution}/__init__.py", f"{solution}/main.py"):
        if path in snapshot.files:
            return path if path.endswith(".py") else None
    modules = [path for path in snapshot.files if path.endswith(".py")]
    return modules[0] if len(modules) == 1 else None
