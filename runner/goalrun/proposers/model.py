"""A language model as the proposer."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from goalrun.errors import UsageError
from goalrun.goal.load import MAX_TOLD
from goalrun.memory.reflector import Reflector
from goalrun.proposers.account import Account
from goalrun.proposers.base import NO_HYPOTHESIS, DeclinedError, NoProposal, Plan, Proposal
from goalrun.proposers.edits import apply_reply
from goalrun.proposers.replies import UnusableReplyError, labelled, without_thinking
from goalrun.proposers.veil import Veil
from goalrun.records.describe import number
from goalrun.records.events import Reflected
from goalrun.records.history import Cycle
from goalrun.regions import marked_files
from goalrun.search.base import Move
from goalrun.settings import Model
from goalrun.storage.snapshots import File, Snapshot
from goalrun.text import clip, fenced, one_line, some

log = logging.getLogger(__name__)

ATTEMPTS = 3
MAX_SHOWN = 120_000  # characters of the solution
_MAX_MATE = 12_000

_HOW_TO_REPLY = """\
## How to reply

Begin with two lines:

Hypothesis: what you change and why it should score better
Next: what you would try after this

Then give the whole new file in one fenced code block, with its path on the line above \
(and four backticks if the file has fences of its own). \
For a small change to a long file, give one or more of these in its place:

the file's path
<<<<<<< SEARCH
lines copied exactly from the file
=======
the lines that replace them
>>>>>>> REPLACE

If no honest edit can help, reply only with `Blocked:` and what a person must do, or with `Wait:` \
and why a later try could go better."""
_CRITERIA = "This experiment is costly. Add a third line, `Success:`, with the result that would bear it out."


_ASKS: dict[Move, str] = {
    "mutate": "Make one bounded change: no more than about a third of the lines that may change.",
    "recombine": "Compare the two solutions. Bring into the first whatever the second does better.",
    "reflect": "Before the two lines, write `Diagnosis:` and what holds the score back. Then mend that.",
    "sample": "Write the best solution that you can. It need not resemble this one.",
}


@dataclass(frozen=True)
class ModelProposer:
    models: Sequence[Model]
    account: Account
    reflector: Reflector
    veil: Veil
    spec: str
    batch: int
    at_once: int
    wants_criteria: bool

    sandboxed = True  # it sees its prompt and nothing else
    searches = True

    @property
    def name(self) -> str:
        return f"the model{'s' * (len(self.models) > 1)} {', '.join(it.name for it in self.models)}"

    def propose(self, plan: Plan) -> Proposal | NoProposal:
        (model,) = plan.random.choices(self.models, [it.weight for it in self.models])
        origin = replace(plan.origin(plan.pick.move), model=model.name)
        shown = self.veil.over(plan.parent)
        parts = self._prompt(plan, shown)
        # One user message: some servers and chat templates refuse a system role.
        opening = [{"role": "user", "content": "\n\n".join(parts)}]
        messages, reason = opening, ""
        for attempt in range(ATTEMPTS):
            log.debug("Asking %s", model.name)
            reply = self.account.ask(f"{plan.name}.{attempt}", model, messages)
            text = ""
            try:
                text = without_thinking(reply.text, "".join(shown.texts.values()))
                solution = self.veil.lifted(apply_reply(shown, text, reply.cut_off), plan.parent)
            except UnusableReplyError as error:
                _raise_if_declined(text)
                reason = str(error)
                log.info("The reply did not apply: %s", one_line(reason))
                messages = [
                    *opening,
                    {"role": "assistant", "content": clip(text, 4000).strip() or "(nothing)"},
                    {
                        "role": "user",
                        "content": f"That reply was not applied. {reason}\nTry again.",
                    },
                ]
            else:
                return Proposal(
                    solution,
                    labelled(text, "hypothesis") or NO_HYPOTHESIS,
                    labelled(text, "next(?: hypothesis)?"),
                    replace(origin, request=reply.request),
                    Snapshot(
                        {str(at): File(it.encode(errors="replace")) for at, it in enumerate(parts)}
                    ),
                    labelled(text, "success(?: criteria)?"),
                )
        return NoProposal(f"none of {ATTEMPTS} replies applied\n{one_line(reason, 400)}", origin)

    def reflect(self, cycle: Cycle) -> Reflected | None:
        return self.reflector.reflect(cycle)

    def _prompt(self, plan: Plan, shown: Snapshot) -> tuple[str, str]:
        """What never changes, which a server can cache and the store keeps once, then the rest."""
        goal, *standing = plan.brief().sections()
        fixed = ["Improve the solution below. Only the goal and the spec say what is wanted."]
        if self.spec and not plan.orders.misread:  # the brief then has it
            fixed.append(f"## The spec\n\n{fenced(clip(self.spec, MAX_TOLD), 'markdown')}")
        rest = [*standing, _shown(shown)]
        if plan.mate and plan.pick.mate:
            difference = self.veil.over(plan.mate).diff_from(shown)
            rest.append(
                f"## A second solution\n\nIt scores {number(plan.pick.mate.line.composite)}, and differs so:"
                f"\n\n{fenced(clip(difference, _MAX_MATE), 'diff')}"
            )
        return "\n\n".join([*fixed, goal]), "\n\n".join(
            [
                *rest,
                f"{_HOW_TO_REPLY}\n\n{_ASKS[plan.pick.move]}",
                *[_CRITERIA] * self.wants_criteria,
            ]
        )


def _raise_if_declined(reply: str) -> None:
    """Only at the start of a reply with no edit in it: "Wait:" also begins a second thought."""
    if "```" not in reply and "<<<<<" not in reply:
        for kind in ("blocked", "wait"):
            if reply.lstrip(" \n#*_").lower().startswith(kind) and (why := labelled(reply, kind)):
                raise DeclinedError(kind, why)


def _shown(solution: Snapshot) -> str:
    marked = marked_files(solution)
    parts, room, left_out = ["## The solution"], MAX_SHOWN, []
    if marked:
        parts.append("Only the lines between EVOLVE-BLOCK markers may change.")
    for path in sorted(solution.texts, key=lambda it: (it not in marked, len(solution.texts[it]))):
        if len(text := solution.texts[path]) > room:
            left_out.append(path)
        else:
            room -= len(text) + len(path)
            parts.append(f"{path}\n{fenced(text, 'python' if path.endswith('.py') else '')}")
    if len(left_out) == len(solution.texts):
        raise UsageError(
            f"The solution has no UTF-8 text file under {MAX_SHOWN:,} characters for a model to edit."
        )
    if left_out:
        parts.append(f"Too long to show: {some(left_out, 30)}")
    return "\n\n".join(parts)
