"""One run of the agent for each proposal, in a new sandbox."""

import contextlib
import logging
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goalrun import shelf
from goalrun.controller import Controller
from goalrun.errors import BudgetSpentError, UsageError
from goalrun.gates.base import Candidate, first_rejection
from goalrun.gates.choose import gates_for, gates_ordered
from goalrun.proposers.agent.counter import Counter
from goalrun.proposers.agent.recipes import recipe_for
from goalrun.proposers.agent.workspace import TOOL, mounts_for
from goalrun.proposers.base import NO_HYPOTHESIS, NoProposal, Plan, Proposal
from goalrun.records import events
from goalrun.records.history import Cycle
from goalrun.relay.relay import AGENT, Desk, Relay
from goalrun.sandbox.base import Job, Launcher, Layout, Limits, Outcome
from goalrun.sandbox.outlet import ADDRESS
from goalrun.scoring.earlier import rival_for
from goalrun.scoring.measurement import Failure, Task, how_it_ended, readable
from goalrun.scoring.score_line import Score
from goalrun.scoring.validity import flaw_in
from goalrun.storage.snapshots import Snapshot

if TYPE_CHECKING:
    from goalrun.memory.reflector import Reflector

log = logging.getLogger(__name__)

_USUAL_SCORES = 5
_HANDING_IN_SECONDS = 30
_LEAST = Limits(memory=4 * 2**30, cpus=2, processes=1024, disk=2**30, output=64 * 2**20)
_TIME_IS_UP, _CANNOT_RUN = 124, (126, 127)


class AgentProposer:
    sandboxed = searches = True
    at_once = 1

    def __init__(self, controller: Controller, reflector: "Reflector | None") -> None:
        campaign, settings = controller.campaign, controller.campaign.settings
        self._controller, self._campaign = controller, campaign
        self._reflector = reflector
        self._recipe = recipe = recipe_for(settings)
        self.name, self.batch = f"the agent {recipe.name}", settings.batch or 1
        usual = 0 if campaign.goal.is_long else _USUAL_SCORES
        self._most_scores = usual if settings.agent_scores is None else settings.agent_scores
        if len(settings.models) > 1 or (recipe.needs_model and not settings.models):
            raise UsageError(f"Name one model for {self.name}, with --model.")
        if settings.black_box:
            raise UsageError("An agent reads goal.md and the harness, so --black-box cannot hold.")
        if settings.agent_image and campaign.history.epoch.sandbox != "docker":
            raise UsageError("`agent_image` needs Docker, and this campaign is on bubblewrap.")

    def propose(self, plan: Plan) -> Proposal | NoProposal:
        desk = self._desk
        if desk:
            with desk.purse.reserved(desk.endpoint.model, 0, desk.endpoint.reply_tokens):
                pass  # with nothing left to spend, it is not started
        relay = Relay(desk, AGENT) if desk else None
        counter = Counter(plan.parent, self._campaign.goal.solution, self._scorer(plan), relay)
        try:
            outcome = self._run(plan, counter)
        except BaseException:
            if relay:
                relay.close(wait=False)
            raise
        if relay:
            relay.close()
        counter.close()
        fault = counter.fault or (relay and (relay.fault or relay.all_refused))
        return self._proposal(plan, counter, outcome, fault or None)

    def reflect(self, cycle: Cycle) -> events.Reflected | None:
        return self._reflector.reflect(cycle) if self._reflector else None

    @cached_property
    def _desk(self) -> Desk | None:
        models = self._campaign.settings.models
        return (
            self._controller.lab.desk_for(models[0].name, payer=self._campaign) if models else None
        )

    @cached_property
    def _engine(self) -> Launcher:
        return self._controller.lab.engine_for_agent(self._campaign.settings.agent_image)

    @cached_property
    def _packages(self) -> Path | None:
        campaign = self._campaign
        # The solution's too, so that the agent can run what it writes.
        wanted = (
            *self._recipe.packages,
            *campaign.settings.agent_packages,
            *campaign.goal.packages.solution,
        )
        return self._controller.lab.install(wanted, self._engine) if wanted else None

    @property
    def _limits(self) -> Limits:
        goals, names = self._campaign.goal.limits, ("memory", "cpus", "processes", "disk", "output")
        return Limits(
            self._campaign.settings.agent_seconds,
            **{it: max(getattr(goals, it), getattr(_LEAST, it)) for it in names},
        )

    def _run(self, plan: Plan, counter: Counter) -> Outcome:
        controller, campaign, limits = self._controller, self._campaign, self._limits
        left = max(0, self._most_scores - campaign.history.unbooked.previews)
        packages, folder = self._packages, controller.lab.stage.folder()
        variables = {
            "GOALRUN_AGENT": self._recipe.command,
            "GOALRUN_DESK": ADDRESS.removeprefix("http://"),
            "GOALRUN_SECONDS": str(round(limits.seconds)),
            "GOALRUN_SOLUTION": campaign.goal.solution,
            **(self._desk.variables() if self._desk else {}),
        }
        transcript = campaign.jobs.new_log(f"agent {len(campaign.history.cycles)}")
        log.info("The agent is at work. `goalrun logs -f` follows it.")
        with contextlib.ExitStack() as held:
            held.callback(shutil.rmtree, folder, ignore_errors=True)
            file = held.enter_context(transcript.open("ab", buffering=0))
            layout = Layout(
                mounts_for(campaign, controller.lab, controller.frozen, plan, left, folder),
                limits,
                writes_here=True,
                packages=packages,
                variables=variables,
                outlet=counter,
                on_output=file.write,
            )
            box = held.enter_context(contextlib.closing(self._engine.start(layout)))
            box.wait_until_ready()
            command = f"exec {TOOL} --supervise {limits.seconds}"
            box.begin(Job("command", command, limits.seconds + _HANDING_IN_SECONDS))
            return box.finish()

    def _scorer(self, plan: Plan) -> Callable[[Snapshot, str | None], Score | Failure]:
        """All that needs the snapshot store is fetched now, since that belongs to this thread."""
        controller, campaign, history = self._controller, self._campaign, self._campaign.history
        gates = gates_for(campaign, controller.frozen, history.epoch.score, on_record=False)
        gates += gates_ordered(campaign.goal, plan.orders, sandboxed=True)
        baseline, rival = campaign.solution_of(history.baseline), rival_for(campaign)
        pool = controller.lab.pool(controller.frozen)

        def score(solution: Snapshot, part: str | None) -> Score | Failure:
            if history.unbooked.previews >= self._most_scores:
                return Failure(f"this cycle's {self._most_scores} dev scores have been used")
            solution = campaign.tree.without_ignored(solution, plan.parent)
            if rejection := first_rejection(gates, Candidate(solution, plan.parent, baseline)):
                return Failure(f"it would be rejected: {rejection.reason}")
            controller.record(events.Previewed(solution.hash))
            run = pool.measure(Task(solution, "the agent's try", 0, "lint", rival, part))
            missing = (
                run.score and not part and flaw_in(run.score, history.epoch.score, campaign.goal)
            )
            return Failure(missing) if missing else run.result

        return score

    def _with_edit_aside(self, edit: Snapshot | None, ending: Exception) -> Exception:
        if edit:
            shelf.put_aside(self._campaign, edit, f"unscored, from {self.name}")
            log.info(
                "The agent's edit is not scored. `goalrun restore %s` gives it.", edit.hash[:12]
            )
        return ending

    def _proposal(
        self, plan: Plan, counter: Counter, outcome: Outcome, fault: Exception | None
    ) -> Proposal | NoProposal:
        edit = counter.edit and self._campaign.tree.without_ignored(counter.edit, plan.parent)
        edit = edit if edit and edit.hash != plan.parent.hash else None
        # What was paid for up to the cap is scored. What an outage cut short is not held against it.
        if fault and not (edit and (counter.hypothesis or isinstance(fault, BudgetSpentError))):
            raise self._with_edit_aside(edit, fault)
        if counter.declined:
            raise self._with_edit_aside(edit, counter.declined)
        said = readable(outcome.stdout[-1000:], outcome.stderr[-1000:])
        if not edit and outcome.status in _CANNOT_RUN:
            raise UsageError(
                f"The agent's command did not start. Its sandbox has the campaign's image and "
                f"`agent_packages`, or `agent_image`, and nothing from your home folder.\n{said}"
            )
        origin = replace(plan.origin("agent"), model=self._desk and self._desk.endpoint.model.name)
        if edit:
            why = counter.hypothesis or NO_HYPOTHESIS, counter.next_hypothesis or None
            return Proposal(edit, *why, origin, criteria=counter.criteria or None)
        ended = "ended" if outcome.ok else how_it_ended(outcome, self._limits)
        ended = "ran out of time" if outcome.status == _TIME_IS_UP else ended
        return NoProposal(f"the agent {ended} with no edit handed in\n{said}".strip(), origin)
