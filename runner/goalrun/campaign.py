"""A folder with a goal.md, and its history. Opening one changes nothing."""

import contextlib
import hashlib
import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from goalrun.errors import UsageError, VoidError
from goalrun.goal.memo import GoalMemo
from goalrun.goal.model import Goal
from goalrun.jobs.folder import Jobs
from goalrun.records.applying import apply
from goalrun.records.archive import Archive
from goalrun.records.events import ModelReplied
from goalrun.records.history import History, ModelCall, Trial
from goalrun.records.journal import Anchor, Journal
from goalrun.relay.meter import Meter, Reading
from goalrun.settings import Settings, load_settings
from goalrun.spending import Caps, Purse
from goalrun.storage import vault as vaults
from goalrun.storage.freeze import Epoch, Freezer
from goalrun.storage.snapshots import Snapshot, SnapshotStore
from goalrun.storage.trees import digest_of
from goalrun.storage.vault import Vault
from goalrun.storage.worktree import WorkingTree
from goalrun.text import printable

if TYPE_CHECKING:
    from goalrun.records.results import Results

FROZEN_ELSEWHERE = (
    "If another copy or clone of this campaign has declared an epoch, bring its frozen files here "
    "and run `goalrun start`."
)
_CARRIED_ANCHOR = "anchor.json"
_ARCHIVE_EVERY = 1000  # lines of the journal, which take some 10 ms to replay
_FIRST_ARCHIVE = 4  # times that; a shorter journal is quick enough to read whole


class _Carried(msgspec.Struct):
    """The anchor as a copy of the folder takes it along."""

    anchor: Anchor
    folder: str
    signature: str


class Campaign:
    def __init__(
        self,
        root: Path,
        aside: Path | None = None,
        settings: Settings | None = None,
        with_history: bool = True,
    ) -> None:
        """With `aside`, it has a history of its own in that folder."""
        self.root = root.resolve()
        self.state = aside or self.root / ".goalrun"
        self.concepts_path = (aside or self.root) / "CONCEPTS.md"
        if not (self.root / "goal.md").is_file() and not self.state.is_dir():
            raise UsageError(f"There is no goal.md in {self.root}. Go to a campaign's folder.")
        self.is_aside = bool(aside)
        if settings:
            self.settings = settings
        self.vault = Vault(self.root)
        self.journal = Journal(
            self.state / "journal.jsonl", lambda: self.vault.secret("journal").to_bytes(16)
        )
        self.history = History()
        self.snapshot = lru_cache(maxsize=64)(self._load_snapshot)
        self.goal_memo = GoalMemo(self.vault.checkout / "goal.json")
        self._archive = Archive(self.vault.checkout / "history.sqlite")
        if with_history or not self.vault.id:  # the journal has the ID too
            self._skip_what_is_archived()
            self.refresh()

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.root, {})

    @cached_property
    def goal(self) -> Goal:
        from goalrun.goal.load import check_paths, load_goal

        goal = load_goal(self.root, self.goal_memo.parse)
        check_paths(self.root, goal)
        return goal

    @cached_property
    def freezer(self) -> Freezer:
        return Freezer(self.root, self.vault)

    @cached_property
    def store(self) -> SnapshotStore:
        self.vault.prepare()
        return SnapshotStore(self.vault.path / "snapshots.sqlite")

    @cached_property
    def results(self) -> "Results":
        from goalrun.records.results import Results

        return Results(self)

    @cached_property
    def home(self) -> Path:
        """Its root or, if the folder has been moved, the one under which the vault knows its jobs."""
        note = self.root / ".goalrun/home"
        before = Path(os.fsdecode(note.read_bytes())) if note.is_file() else self.root
        return self.root if (before / ".goalrun").exists() else before

    @cached_property
    def meter(self) -> Meter:
        name = hashlib.sha256(bytes(self.home / self.state.relative_to(self.root))).hexdigest()[:16]
        return Meter(self.vault.checkout_of(self.home) / "meters" / f"{name}.jsonl")

    def reading(self) -> Reading:
        history = self.history
        offset = history.meter_offsets.get(self.meter.path.stem) or self.meter.booked
        return Reading(history.tokens, history.dollars, offset)

    @cached_property
    def purse(self) -> Purse:
        budget, settings = self.goal.budget, self.settings
        caps = Caps(*budget.caps(settings.max_tokens, settings.max_cost), budget)
        return Purse(caps, lambda: self.meter.total(self.reading()))

    @cached_property
    def jobs(self) -> Jobs:
        return Jobs(self.vault.checkout_of(self.home))

    @property
    def tree(self) -> WorkingTree:
        return WorkingTree(self.root, self.goal.solution)

    @property
    def run_ending_path(self) -> Path:
        """Says how the last `run` ended, for a report on a campaign that no rule has stopped."""
        return self.state / "last-run.txt"

    @property
    def anchor_path(self) -> Path:
        return self._anchor_path_of(self.history)

    def anchor_path_for(self, history: str) -> Path:
        """One for each folder, so that work in a copy leaves the original whole."""
        return self.vault.part / "anchors" / f"{history}-{self.vault.checkout.name}.json"

    def save_anchor(self) -> None:
        vaults.save(self.anchor_path, anchor := self.journal.anchor)
        vaults.save(self.state / _CARRIED_ANCHOR, self._signed(anchor, self.vault.checkout.name))

    def refresh(self) -> None:
        """Takes in what another process has added to the journal."""
        self._replay()
        if not self.history.opened:
            return
        self.vault.id = self.vault.id or self.history.opened.campaign
        if self.vault.id != self.history.opened.campaign:
            raise UsageError(
                f"{vaults.ID_FILE} names another campaign than .goalrun/ does. Restore it, or "
                "delete .goalrun/ to begin a new history."
            )
        if not (anchors := self._anchors()):
            raise UsageError(
                f"The vault at {self.vault.path} does not know this history. Set GOALRUN_VAULT to "
                "the vault that it was made with, or delete .goalrun/ to begin a new one."
            )
        self._replay()  # a running controller may have moved the anchor meanwhile
        if not (anchor := next(filter(self.journal.holds, anchors), None)):
            raise self.journal.damaged("it has been cut short or rewritten")
        if anchor != self.journal.anchor and not self.journal.has_signed_end():
            raise self.journal.damaged(
                f"after line {anchor.lines:,} there are lines that goalrun did not write"
            )

    def frozen_epoch(self) -> Epoch:
        """The one that this history was scored in, with its files unchanged."""
        frozen = self.freezer.current()
        if not frozen or digest_of(frozen.files) != self.history.epoch.frozen:
            raise VoidError(
                "The vault's frozen files are not the ones that this history was scored with. "
                + FROZEN_ELSEWHERE
            )
        self.freezer.verify(frozen)
        return frozen

    def archive(self) -> None:
        """For the controller, between cycles: spares later commands the replay, and this one the memory."""
        history, journal = self.history, self.journal
        is_whole = history.lines == journal.anchor.lines  # Ctrl-C can come between the two
        due = max(self._archive.lines + _ARCHIVE_EVERY, _FIRST_ARCHIVE * _ARCHIVE_EVERY)
        if is_whole and not history.open_cycle and history.lines >= due:
            anchor = vaults.load(self.anchor_path, Anchor)
            if anchor and journal.holds(anchor):
                self._archive.save(history, journal.position)

    def shed(self) -> None:
        """For a process that follows a run: lets go of what the controller has archived."""
        if (head := self._archive.head()) and head.history.opened == self.history.opened:
            self._archive.back(self.history, head.history)

    def reply_to(self, call: ModelCall) -> ModelReplied:
        reply = self.journal.event_at(call.offset)
        assert isinstance(reply, ModelReplied)
        return reply

    def solution_of(self, trial: Trial) -> Snapshot:
        assert trial.solution
        return self.snapshot(trial.solution)

    def diff_of(self, trial: Trial) -> str:
        if trial.solution is None or trial.parent is None:
            return ""
        parent = self.solution_of(self.history.trials[trial.parent])
        return printable(self.solution_of(trial).diff_from(parent))

    def _anchor_path_of(self, history: History) -> Path:
        assert history.opened
        return self.anchor_path_for(history.opened.history)

    def _anchors(self) -> list[Anchor]:
        """The journal must hold one. A folder that has been moved or copied goes on from where it stood."""
        assert self.history.opened
        own, carried = vaults.load(self.anchor_path, Anchor), None
        with contextlib.suppress(UsageError):
            carried = vaults.load(self.state / _CARRIED_ANCHOR, _Carried)
        if own and not (carried and carried.folder != self.vault.checkout.name):
            return [own]
        paths = self.anchor_path.parent.glob(f"{self.history.opened.history}-*.json")
        known = [it for path in sorted(paths) if (it := vaults.load(path, Anchor))]
        if known and carried and carried == self._signed(carried.anchor, carried.folder):
            return [carried.anchor]
        return [own] if own else known

    def _signed(self, anchor: Anchor, folder: str) -> _Carried:
        signature = self.vault.secret(f"anchor {self.history.opened} {anchor.hash} {folder}")
        return _Carried(anchor, folder, f"{signature:x}")

    def _skip_what_is_archived(self) -> None:
        if self.is_aside or not (head := self._archive.head()):
            return
        anchor = vaults.load(self._anchor_path_of(head.history), Anchor)
        if anchor and anchor.lines > head.position.skipped and self.journal.skip_to(head.position):
            self.history = head.history
            self._archive.back(self.history, head.history)

    def _replay(self) -> None:
        for entry in self.journal.read_new():
            apply(self.history, entry)

    def _load_snapshot(self, name: str) -> Snapshot:
        return self.store.get(name)
