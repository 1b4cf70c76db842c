"""A language model as the proposer."""

import logging
from dataclasses import dataclass

from goalrun.brief import MAX_SPEC
from goalrun.errors import UsageError
from goalrun.proposers.base import NoProposal, Plan, Proposal
from goalrun.proposers.edits import apply_reply
from goalrun.proposers.replies import UnusableReplyError, labelled, without_thinking
from goalrun.proposers.spending import Account
from goalrun.regions import marked_files
from goalrun.storage.snapshots import Snapshot
from goalrun.text import clip, fenced, one_line, some

log = logging.getLogger(__name__)

ATTEMPTS = 3
MAX_SHOWN = 120_000  # characters of the solution

_HOW_TO_REPLY = """\
## How to reply

Begin with two lines:

Hypothesis: what you change and why it should score better
Next: what you would try after this

Then give the whole new file in one fenced code block, with its path on the line above. \
For a small change to a long file, give one or more of these in its place:

the file's path
<<<<<<< SEARCH
lines copied exactly from the file
=======
the lines that replace them
>>>>>>> REPLACE"""


@dataclass(frozen=True)
class ModelProposer:
    name: str
    account: Account
    spec: str
    batch: int

    sandboxed = True  # it sees its prompt and nothing else

    def propose(self, plan: Plan) -> Proposal | NoProposal:
        # One user message: some servers and chat templates refuse a system role.
        opening = [{"role": "user", "content": self._prompt(plan)}]
        messages, reason = opening, ""
        for attempt in range(ATTEMPTS):
            log.debug("Asking %s", self.name)
            reply = self.account.ask(f"{plan.name}.{attempt}", messages)
            text = ""
            try:
                text = without_thinking(reply.text, "".join(plan.parent.texts.values()))
                solution = apply_reply(plan.parent, text, reply.cut_off)
            except UnusableReplyError as error:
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
                hypothesis = labelled(text, "hypothesis") or "The model gave no hypothesis."
                return Proposal(solution, hypothesis, labelled(text, "next(?: hypothesis)?"))
        return NoProposal(f"none of {ATTEMPTS} replies applied\n{one_line(reason, 400)}")

    def _prompt(self, plan: Plan) -> str:
        parts = ["Improve the solution below. Only the goal and the spec say what is wanted."]
        if self.spec and not plan.orders.misread:  # the brief then has it
            parts.append(f"## The spec\n\n{fenced(clip(self.spec, MAX_SPEC), 'markdown')}")
        parts += [str(plan.brief()), _shown(plan.parent), _HOW_TO_REPLY]
        return "\n\n".join(parts)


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
