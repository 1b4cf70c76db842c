"""Asking a person. An answer holds for exactly what was shown, and is in the journal."""

import hashlib
import sys
import termios
from typing import Literal

from goalrun.controller import Controller
from goalrun.errors import RefusedError
from goalrun.records import events
from goalrun.records.describe import against_parent, score_in_words
from goalrun.records.history import A_PERSON, Trial
from goalrun.storage.freeze import Epoch
from goalrun.storage.trees import digest_of, subtree
from goalrun.text import clip, one_line, printable, some

_MAX_SHOWN = 100_000
_MAX_FILE, _MOST_FILES = 20_000, 20


class AwaitingError(RefusedError):
    def __init__(self, question: events.Asked) -> None:
        super().__init__(f"{question.text}\n\n{how_to_answer(question)}")
        self._question = question

    @property
    def details(self) -> dict[str, object]:
        return {"awaiting": self._question.described()}


def how_to_answer(question: events.Asked) -> str:
    return f"Answer with `goalrun approve {question.hash}` or `goalrun reject {question.hash}`."


def prompt(question: events.Asked) -> bool | None:
    """None if nobody is at a terminal, or they put it off."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed beforehand answers nothing
    print(
        f"\r\x1b[K{question.text}\n\n[y]es, [n]o or [l]ater: ", end="", file=sys.stderr, flush=True
    )
    typed = sys.stdin.readline().strip().lower()
    return {"y": True, "yes": True, "n": False, "no": False}.get(typed)


def _ask(
    controller: Controller, about: Literal["eval", "keep", "rewrite"], text: str, subject: str
) -> events.Answered:
    """`subject` names the files by content, since the text may show only a part of them."""
    history, text = controller.history, printable(clip(text, _MAX_SHOWN))
    question = events.Asked(
        hashlib.sha256(f"{subject}\n{text}".encode()).hexdigest()[:16], about, text
    )
    earlier = history.answers.get(question.hash)
    # A person may think again about the eval, which would otherwise be barred for good.
    if not earlier or (about == "eval" and not earlier.approved):
        if history.question != question:
            controller.record(question)
            controller.commit()
        with controller.paused():
            if (approved := prompt(question)) is None:
                raise AwaitingError(question)
        controller.record(events.Answered(question.hash, approved))
    return history.answers[question.hash]


def confirm_eval(controller: Controller, epoch: Epoch) -> None:
    if "eval" not in controller.campaign.goal.confirm:
        return
    files, folder = subtree(epoch.files, "eval/dev"), controller.lab.views(epoch, "dev").inputs
    parts = ["Are these the right cases to measure with?"]
    for path in sorted(files)[:_MOST_FILES]:
        with (folder / path).open(encoding="utf-8-sig", errors="replace") as file:
            parts.append(
                f"eval/dev/{path}:\n{file.read(_MAX_FILE).rstrip()}{' …' * bool(file.read(1))}"
            )
    if others := sorted(files)[_MOST_FILES:]:
        parts.append(f"Not shown: {some(others)}")
    if not _ask(controller, "eval", "\n\n".join(parts), digest_of(files)).approved:
        raise RefusedError("Nothing was frozen. Revise eval/dev/, then run this again.")


def may_keep(controller: Controller, trial: Trial) -> bool:
    campaign, history = controller.campaign, controller.history
    cycle, best, wall = history.open_cycle, history.incumbent, history.epoch.wall
    assert cycle
    if not cycle.began.confirmed:
        return True
    lines = [
        f"Keep trial {trial.number}?",
        f"Change: {one_line(trial.hypothesis, 600)}",
        f"Before: {score_in_words(best.line, wall)}",
        f"After:  {score_in_words(trial.line, wall)}",
        f"That is {against_parent(trial.line, best)}.\n",
        campaign.solution_of(trial).diff_from(campaign.solution_of(best)),
    ]
    answer = _ask(controller, "keep", "\n".join(lines), f"{best.solution} {trial.solution}")
    if not answer.approved:
        reason = "a person turned it down" + f": {answer.note}" * bool(answer.note)
        controller.record(events.Rejected(trial.number, A_PERSON, reason))
    return answer.approved


def may_rewrite(controller: Controller) -> bool:
    history = controller.history
    idle = history.cycles_since_kept
    text = (
        f"Nothing has been kept for {idle} cycles. May cycle {len(history.cycles)} rewrite "
        f"{controller.campaign.goal.solution} from the start? It is kept only if it scores better."
    )
    return _ask(controller, "rewrite", text, str(history.incumbent.solution)).approved
