"""The open cycle's trials: each is recorded, gated, scored and collected in the order proposed."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future

from msgspec.structs import replace

from goalrun.confirming import as_event
from goalrun.controller import Controller
from goalrun.gates.base import Candidate, Rejection, first_rejection
from goalrun.gates.choose import gates_ordered
from goalrun.genome import Genome, genome_of
from goalrun.proposers.base import NoProposal, Proposal
from goalrun.records import events
from goalrun.records.describe import number
from goalrun.records.history import Cycle, Trial
from goalrun.scoring.earlier import rival_for
from goalrun.scoring.measurement import PASSED_LIMIT, Measurement, Screening, Task
from goalrun.scoring.score_line import residuals_of
from goalrun.storage.snapshots import Snapshot

log = logging.getLogger(__name__)

AUDIT_EVERY = 10  # so that what the stages turn away is sometimes scored too


class Trials:
    def __init__(self, controller: Controller, cycle: Cycle) -> None:
        """Takes up any trials that an interrupted command left."""
        self._controller = controller
        self._campaign = controller.campaign
        self._history = controller.history
        self._record = controller.record
        self._cycle = cycle
        self._in_flight: deque[tuple[Trial, Future[Measurement]]] = deque()
        self._forms: dict[str, Trial] = {}
        for trial in cycle.trials:
            self._forms.setdefault(trial.form, trial)
            if trial.status is None:
                self._gate_and_submit(trial)

    def was_tried(self, solution: Snapshot, parent: int) -> bool:
        return bool(self._earlier(solution, parent))

    def add(self, proposal: Proposal | NoProposal, parent: int) -> Trial:
        if isinstance(proposal, NoProposal):
            self._record(events.Proposed(None, parent, proposal.reason, origin=proposal.origin))
        else:
            store, genome, origin = (
                self._campaign.store,
                self._genome(proposal.solution, parent),
                proposal.origin,
            )
            stored = store.put(proposal.solution, self._solution(parent))
            if proposal.prompt:
                origin = replace(origin, prompt=store.put(proposal.prompt))
            why = proposal.hypothesis, proposal.next_hypothesis
            criteria = proposal.criteria or self._usual_criteria()
            self._record(
                events.Proposed(
                    stored, parent, *why, origin, genome.complexity, genome.form, criteria
                )
            )
        trial = self._cycle.trials[-1]
        self._forms.setdefault(trial.form, trial)
        self._gate_and_submit(trial, getattr(proposal, "solution", None))
        while self._in_flight and self._in_flight[0][1].done():
            self._collect()
        return trial

    def results_of(self, proposals: Sequence[Proposal], parent: int) -> list[Trial]:
        """What has been tried is answered from the record. Fewer come back if the cap is reached."""
        trials, most = [], self._cycle.began.most_trials
        for proposal in proposals:
            if earlier := self._earlier(proposal.solution, parent):
                trials.append(earlier)
            elif most and len(self._cycle.trials) >= most:
                break
            else:
                trials.append(self.add(proposal, parent))
        self.drain()
        return trials

    def settle(self, count: int) -> None:
        """Waits for the results of the cycle's first trials."""
        while (
            count
            and self._in_flight
            and self._in_flight[0][0].number <= self._cycle.trials[count - 1].number
        ):
            self._collect()

    def drain(self) -> None:
        while self._in_flight:
            self._collect()

    def _usual_criteria(self) -> str | None:
        if not self._campaign.goal.is_long:
            return None
        way = "below" if self._history.epoch.minimise else "above"
        return f"A dev composite {way} {number(self._cycle.before.line.composite)}, twice."

    def _solution(self, trial: int) -> Snapshot:
        return self._campaign.solution_of(self._history.trials[trial])

    def _genome(self, solution: Snapshot, parent: int) -> Genome:
        before = self._history.trials[parent]
        return genome_of(solution, self._solution(parent), Genome(before.complexity, before.form))

    def _earlier(self, solution: Snapshot, parent: int) -> Trial | None:
        history, form = self._history, self._genome(solution, parent).form
        return (
            history.with_form(form) or self._forms.get(form) or history.with_solution(solution.hash)
        )

    def _gate_and_submit(self, trial: Trial, solution: Snapshot | None = None) -> None:
        controller, history = self._controller, self._history
        if trial.solution is None or trial.parent is None:
            self._record(events.Failed(trial.number, trial.hypothesis))
            return
        solution = solution or self._solution(trial.number)
        parent, baseline = self._solution(trial.parent), self._solution(history.baseline.number)
        ordered = gates_ordered(
            self._campaign.goal, self._cycle.began.orders, self._cycle.began.sandboxed
        )
        candidate = Candidate(solution, parent, baseline, trial.complexity)
        if rejection := first_rejection(
            [*controller.gates, *ordered], candidate
        ) or self._duplicate(trial):
            self._record(events.Rejected(trial.number, rejection.rule, rejection.reason))
        elif known := list(self._known_result(trial)):
            for event in known:
                self._record(event)
        else:
            seed = controller.fresh_seed(f"trial {trial.number}") if history.is_noisy else 0
            # A tuner needs every score, and its skeleton has been through the stages.
            screening: Screening = (
                "screen" if trial.number % AUDIT_EVERY and history.stages_screen else "audit"
            )
            screening = "lint" if trial.origin.tunes is not None else screening
            if self._campaign.goal.is_long:
                controller.commit()  # what is claimed is on record before the job can say anything
            title, rival = f"trial {trial.number}", rival_for(self._campaign)
            task = Task(solution, title, seed, screening, rival, is_first_look=True)
            self._in_flight.append((trial, controller.lab.pool(controller.frozen).submit(task)))

    def _duplicate(self, trial: Trial) -> Rejection | None:
        first = self._forms[trial.form]
        if first is trial:
            first = self._history.with_form(trial.form) or trial
            if first.solution == trial.solution:
                return None  # new, or the very same files, whose result is known
            if (
                self._cycle.began.orders.clean_up
                and trial.complexity < self._cycle.before.complexity
            ):
                return None  # going back to an earlier solution is what was ordered
        return Rejection(
            "duplicate",
            f"apart from comments, layout and local names, it is trial {first.number} again",
        )

    def _known_result(self, trial: Trial) -> Iterator[events.Event]:
        """Results belong to content: sending the same files again buys no new draw."""
        if not (earlier := self._history.with_solution(str(trial.solution))):
            return
        if earlier.score:
            yield events.Scored(
                trial.number, earlier.score, seed=earlier.seeds[0], residuals=earlier.residuals
            )
            if earlier.holds is False and not self._cycle.began.orders.clean_up:
                yield events.Confirmed(trial.number, earlier.score, False, 0, earlier.reason)
        elif earlier.rule == "determinism":
            yield events.Rejected(trial.number, earlier.rule, str(earlier.reason))
        elif earlier.status == "failed" and self._campaign.goal.deterministic:
            how = str(earlier.reason).partition("\n")[0]
            if PASSED_LIMIT not in how:  # a busy machine may have been to blame for that
                yield events.Failed(trial.number, str(earlier.reason))

    def _collect(self) -> None:
        """In the order of proposal, so that the history does not depend on the workers."""
        history, cycle = self._history, self._cycle
        trial, future = self._in_flight.popleft()
        run = future.result()
        if run.stages:
            self._record(events.Screened(trial.number, run.stages, run.passed_stages))
        event = as_event(self._controller, trial, run)
        if isinstance(event, events.Scored):
            is_useful = history.is_smooth() and (cycle.began.tuning or not cycle.began.sandboxed)
            residuals = residuals_of(event.score, history.epoch.minimise) if is_useful else b""
            # Per-case scores are bulky, and only an incumbent's are needed.
            event = replace(event, score=replace(event.score, cases=None), residuals=residuals)
        self._record(event)
        log.debug("Cycle %d, trial %d · %s", cycle.number, trial.number, self._controller.pace)
