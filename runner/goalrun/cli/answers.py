"""`goalrun approve` and `goalrun reject`."""

from argparse import Namespace

from goalrun import cycling
from goalrun.asking import how_to_answer
from goalrun.cli.cycles import cycle_result
from goalrun.cli.opening import open_campaign
from goalrun.cli.output import Result
from goalrun.controller import controlling
from goalrun.errors import UsageError
from goalrun.records.events import Answered, Asked
from goalrun.records.history import History
from goalrun.text import one_line

_SHORTEST_HASH = 8
_AFTERWARDS = {
    (
        "eval",
        True,
    ): "Approved. The next command starts the campaign, if eval/dev/ is still the same.",
    ("eval", False): "Rejected. Revise eval/dev/, and the next command asks again.",
    ("rewrite", True): "Approved. The next cycle may rewrite the solution.",
    ("rewrite", False): "Rejected. The next cycle is an ordinary one.",
}


def approve(arguments: Namespace) -> Result:
    return _answer(arguments, True)


def reject(arguments: Namespace) -> Result:
    return _answer(arguments, False)


def _answer(arguments: Namespace, approved: bool) -> Result:
    campaign = open_campaign(arguments)
    _named_question(campaign.history, arguments.hash)  # before anything is created
    with controlling(campaign) as controller:
        question = _named_question(campaign.history, arguments.hash)
        controller.record(Answered(question.hash, approved, one_line(arguments.message, 500)))
        controller.commit()
        ended = cycling.finish_open_cycle(controller) if question.about == "keep" else None
    if ended:
        return cycle_result(campaign, ended)
    data = {"hash": question.hash, "about": question.about, "approved": approved}
    return Result(data, _AFTERWARDS.get((question.about, approved), "That cycle was dropped."))


def _named_question(history: History, given: str | None) -> Asked:
    if not (question := history.question):
        raise UsageError("Nothing is waiting for an answer.")
    if not given or len(given) < _SHORTEST_HASH or not question.hash.startswith(given.lower()):
        why = (
            "That is not the hash of what is waiting"
            if given
            else "An answer needs the hash of what you saw"
        )
        raise UsageError(
            f"{why}. This is the question:\n\n{question.text}\n\n{how_to_answer(question)}"
        )
    return question
