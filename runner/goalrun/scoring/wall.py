"""A solution's sandbox and a scorer's, and the plain data that passes between them."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from goalrun.goal.model import Goal
from goalrun.sandbox.base import MAX_STDOUT, Engine, Job, Layout, Outcome, Sandbox, SandboxLostError
from goalrun.sandbox.inside.calls import SOLUTION_AT_FAULT
from goalrun.sandbox.stage import Stage
from goalrun.scoring.measurement import Failure, Measurement, how_it_ended, readable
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
        self._linked = goal.wall and bool(goal.score_function)
        self._out = stage.folder()
        self._slot: SolutionSlot | None = None
        self._sandboxes: list[Sandbox] = []  # the scorer's, then the solution's
        self._interrupted = False

    def measure(self, snapshot: Snapshot, seed: int = 0) -> Measurement:
        """The snapshot must hold regular files only."""
        try:
            return self._attempt(snapshot, seed)
        except SandboxLostError as error:
            if self._interrupted or self._goal.is_long:
                raise
            log.warning("%s Trying once more in new sandboxes.", error)
        try:
            return self._attempt(snapshot, seed)
        except SandboxLostError:
            if self._interrupted:
                raise
            self._prepare(snapshot)  # raises if it is the machine that is at fault
            return Measurement(Failure("it brought its sandbox down twice"))

    def interrupt(self) -> None:
        self._interrupted = True
        for sandbox in list(self._sandboxes):
            sandbox.interrupt()

    def close(self) -> None:
        closing, self._sandboxes = self._sandboxes, []
        for sandbox in closing:
            sandbox.interrupt()  # lets them shut down side by side
        for sandbox in closing:
            sandbox.close()

    def _prepare(self, snapshot: Snapshot) -> None:
        is_file = self._goal.solution in snapshot.files
        if not self._slot or self._slot.is_file != is_file:
            self.close()
            self._slot = SolutionSlot(self._stage.folder(), self._goal.solution, is_file)
        if not all(sandbox.reusable for sandbox in self._sandboxes):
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
        layouts = [Layout(scorer, goal.limits, link=link, leads_link=True, keep_stdout=MAX_STDOUT)]
        if goal.run or goal.dry_run or link:
            mounts = {**solution, "eval/dev": views.public_inputs}
            layouts.append(Layout(mounts, goal.limits, writes_out=True, link=link))
        with ThreadPoolExecutor() as starters:
            starts = [starters.submit(self._engine.start, layout) for layout in layouts]
        self._sandboxes = [start.result() for start in starts if not start.exception()]
        try:
            for start in starts:
                start.result()
            for sandbox in reversed(self._sandboxes):
                sandbox.wait_until_ready()
        except BaseException:
            self.close()
            raise

    def _attempt(self, snapshot: Snapshot, seed: int) -> Measurement:
        self._prepare(snapshot)
        goal, env = self._goal, {"GOALRUN_SEED": str(seed)}
        runs: list[Outcome] = []  # the solution's
        try:
            for name, command in (("dry run", goal.dry_run), ("run", goal.run)):
                if command:
                    job = Job(
                        "command", command, goal.limits.seconds, collect=name == "run", env=env
                    )
                    self._sandboxes[1].begin(job)
                    runs.append(self._sandboxes[1].finish(self._out))
                    if not runs[-1].ok:
                        return _measured(self._failure(f"its {name}", runs[-1]), runs)
            return _measured(self._score(snapshot, env, runs), runs)
        except BaseException:
            self.close()  # the two sides may be out of step
            raise

    def _score(
        self, snapshot: Snapshot, env: Mapping[str, str], runs: list[Outcome]
    ) -> Score | Failure:
        goal, seconds, scorer = self._goal, self._goal.limits.seconds, self._sandboxes[0]
        if not goal.score_function:
            scorer.begin(Job("command", goal.score, seconds, env=env))
            return self._verdict(scorer.finish())
        module = _module_of(snapshot, goal.solution)
        if module is None:
            return Failure("it has no __init__.py, main.py or single Python file to call")
        path, function = goal.score_function
        if not self._linked:
            scorer.begin(Job("score", path, seconds, function, module, env=env))
            return self._verdict(scorer.finish())
        scorer.begin(
            Job("score", path, seconds + _SCORER_HEAD_ROOM, function, linked=True, env=env)
        )
        self._sandboxes[1].begin(Job("serve", module, seconds, linked=True, env=env))
        runs.append(self._sandboxes[1].finish())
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
            return Failure(f"the scorer {error}", True, readable(scorer.stdout, scorer.stderr))


def _measured(result: Score | Failure, runs: list[Outcome]) -> Measurement:
    printed = readable(runs[-1].stdout, runs[-1].stderr) if runs else ""
    return Measurement(result, round(sum(run.seconds for run in runs), 4), printed)


def _module_of(snapshot: Snapshot, solution: str) -> str | None:
    for path in (solution, f"{solution}/__init__.py", f"{solution}/main.py"):
        if path in snapshot.files:
            return path if path.endswith(".py") else None
    modules = [path for path in snapshot.files if path.endswith(".py")]
    return modules[0] if len(modules) == 1 else None
