"""LOG.md. Entries are only ever appended, so a person's own notes in it are safe."""

import os
import re
import time
from io import FileIO
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.records.describe import cycle_in_words, notes_on, score_in_words, weakest_category
from goalrun.records.history import Cycle, Milestone
from goalrun.records.reports import report
from goalrun.text import clip, fenced, inert

HEADING = "# Log\n"
_MAX_DIFF = 3000
_END = 2**16  # bytes


class Logbook:
    def __init__(self, path: Path, campaign: Campaign) -> None:
        self._path = path
        self._campaign = campaign
        self._history = campaign.history
        self._written: int | None = None

    def catch_up(self) -> None:
        history = self._history
        assert history.opened
        mark = f"<!-- goalrun {history.opened.history[:12]} entry "
        if self._written is None or not self._path.exists():
            self._written = self._entries_in_file(mark)
        if self._written < (count := len(history.cycles) + len(history.milestones)):
            written, self._written = self._written, None  # unknown, should a write fail
            with self._path.open("ab", buffering=0) as file:
                for index, item in enumerate(history.story(written), written):
                    heading = "" if file.tell() else HEADING
                    _append_whole(file, f"{heading}\n{self._entry(item)}\n\n{mark}{index} -->\n")
        self._written = count

    def _entries_in_file(self, mark: str) -> int:
        """The last mark is nearly always at the end, so the rest is read only if it is not."""
        if not self._path.exists():
            return 0
        with self._path.open("rb") as file:
            for start in (max(0, file.seek(0, os.SEEK_END) - _END), 0):
                file.seek(start)
                if found := re.findall(b"\n" + mark.encode() + rb"(\d+) -->", file.read()):
                    return 1 + max(map(int, found))
        return 0

    def _entry(self, item: Cycle | Milestone) -> str:
        return (
            cycle_entry(item, self._campaign)
            if isinstance(item, Cycle)
            else report(item, self._campaign)
        )


def _append_whole(file: FileIO, entry: str) -> None:
    """Or not at all: half an entry has no mark, and would be followed by the same entry again."""
    start, left = file.seek(0, os.SEEK_END), entry.encode()
    try:
        while left:
            left = left[file.write(left) :]
    except OSError:
        file.truncate(start)
        raise


def cycle_entry(cycle: Cycle, campaign: Campaign) -> str:
    history = campaign.history
    trial, epoch = history.best_of(cycle), history.epoch_of(cycle)
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(cycle.ended))
    after = inert(score_in_words(cycle.after.line, epoch.wall))
    if cycle.is_baseline:
        return (
            f"## Cycle {cycle.number}: baseline of epoch {cycle.epoch}\n\n"
            f"- When: {when}, on {epoch.sandbox}\n- Why: {inert(epoch.reason)}\n- Score: {after}"
        )
    weakest = weakest_category(cycle.after.line, epoch.minimise)
    lead = f" The weakest category is {weakest}." if weakest else ""
    lines = [
        f"## Cycle {cycle.number}: {trial.status}\n",
        f"- When: {when}, proposed by {inert(cycle.began.proposer)}",
        f"- Score before: {inert(score_in_words(cycle.before.line, epoch.wall))}",
        f"- Change and why: {inert(trial.hypothesis)}",
        *([f"- Success would be: {inert(trial.criteria)}"] if trial.criteria else ()),
        f"- Result: {inert(cycle_in_words(cycle, trial))}",
        f"- Score after: {after}",
        f"- Next hypothesis: {inert(trial.next_hypothesis or f'None was given.{lead}')}",
        *([f"- Reflection: {inert(cycle.reflection.lesson)}"] if cycle.reflection else ()),
        *(f"- Note: {inert(note)}" for note in notes_on(cycle, history)),
    ]
    if diff := campaign.diff_of(trial):
        lines.append("\n" + fenced(clip(diff, _MAX_DIFF), "diff"))
    return "\n".join(lines)
