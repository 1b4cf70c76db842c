"""The one process that may change a campaign, and what it holds while it does."""

import contextlib
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from goalrun.campaign import FROZEN_ELSEWHERE, Campaign
from goalrun.errors import EnvironmentFaultError, UsageError, VoidError
from goalrun.gates.base import Gate
from goalrun.gates.choose import gates_for
from goalrun.locking import controller_mark, locked
from goalrun.pace import Pace
from goalrun.presence import present
from goalrun.records import events
from goalrun.records.applying import apply
from goalrun.records.derived import Derived
from goalrun.records.journal import Anchor
from goalrun.scoring.lab import Lab
from goalrun.storage import vault as vaults
from goalrun.storage.freeze import Epoch
from goalrun.storage.trees import write_atomically

log = logging.getLogger(__name__)


@contextlib.contextmanager
def controlling(campaign: Campaign) -> Iterator["Controller"]:
    with locked(campaign), present(controller_mark(campaign)), contextlib.closing(campaign.journal):
        campaign.vault.claim()
        campaign.state.mkdir(exist_ok=True)
        _refuse_linked_files(campaign.state)
        (campaign.state / ".gitignore").write_text("*\n")
        # An empty one, left by a kill, would lose a moved folder its jobs.
        note, home = campaign.state / "home", bytes(campaign.home)
        if not note.exists() or note.read_bytes() != home:
            write_atomically(note, home)
        derived, interrupted = Derived(campaign), False
        try:
            with contextlib.ExitStack() as resources:
                controller = Controller(campaign, derived, resources)
                yield controller
                if campaign.history.started:
                    controller.book_relayed_calls()
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            campaign.freezer.save_checksums()
            derived.close(wait=not interrupted)


def _refuse_linked_files(state: Path) -> None:
    """A cloned repository could bring one that points at any of the user's files."""
    for path in state.iterdir():
        if path.is_symlink() and not path.is_dir():
            raise UsageError(f"{path} is a link, and goalrun would write through it. Remove it.")


class Controller:
    def __init__(
        self, campaign: Campaign, derived: Derived, resources: contextlib.ExitStack
    ) -> None:
        self.campaign = campaign
        self.history = campaign.history
        self.derived = derived
        self.pace = Pace(campaign)
        self._resources = resources
        self.paused_seconds = self._paused_until = 0.0
        self._turn = threading.Lock()
        self._has_ended = False
        resources.callback(self._end)
        self.epoch: Epoch | None = campaign.freezer.current()

    @cached_property
    def lab(self) -> Lab:
        """Opened on first use: many commands end without starting a sandbox."""
        return self._resources.enter_context(open_lab(self.campaign, self.epoch, self.note_pause))

    @property
    def frozen(self) -> Epoch:
        assert self.epoch
        return self.epoch

    @cached_property
    def gates(self) -> list[tuple[str, Gate]]:
        return gates_for(self.campaign, self.frozen, self.history.epoch.score)

    def fresh_seed(self, purpose: str) -> int:
        """One that no proposer can foresee, and that a resumed cycle finds again."""
        if self.campaign.goal.deterministic:
            return 0
        return self.campaign.vault.secret(f"{self.history.opened} {purpose}") % 2**31

    def pause(self, seconds: float) -> None:
        """Waits out a fault of the environment."""
        with self.paused():
            time.sleep(seconds)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """While a person thinks, for example."""
        began = time.monotonic()
        try:
            yield
        finally:
            self.note_pause(began)

    def note_pause(self, began: float) -> None:
        """The time since `began` is no part of the active runtime."""
        with self._turn:  # pauses on several threads overlap
            now = time.monotonic()
            self.paused_seconds += now - max(began, self._paused_until)
            self._paused_until = now

    def book_relayed_calls(self) -> None:
        campaign = self.campaign
        totals, offset = campaign.meter.unbooked(campaign.reading().offset)
        if totals:
            self.record(events.Booked(tuple(totals), campaign.meter.path.stem, offset))
            campaign.journal.sync()
            campaign.meter.mark_booked(offset)

    def record(self, event: events.Event) -> None:
        """From any thread."""
        with self._turn:
            if self._has_ended:  # a model's reply came back after Ctrl-C
                raise EnvironmentFaultError("The command has ended.")
            try:
                if not self.history.opened:
                    self._open_history()
                apply(self.history, self.campaign.journal.append(event))
            except KeyboardInterrupt:  # another thread's line could land on top of this one
                self._has_ended = True
                raise

    def _end(self) -> None:
        with self._turn:
            self._has_ended = True

    def commit(self) -> None:
        """Makes what has been recorded durable, and anchors it in the vault."""
        self.campaign.store.sync()
        self.campaign.journal.sync()
        self.campaign.save_anchor()

    def verify_frozen(self) -> None:
        try:
            self.campaign.freezer.verify(self.frozen)
        except VoidError as error:
            repeated = self.history.voids[-1:] == [str(error)] and not self.history.open_cycle
            if self.history.started and not repeated:
                self.record(events.Voided(str(error)))
                self.commit()
            if self.history.started and self.history.epoch.epoch < self.frozen.number:
                raise VoidError(f"{error} {FROZEN_ELSEWHERE}") from None
            raise

    def _open_history(self) -> None:
        name = secrets.token_hex(16)
        # The vault hears of it first: a history that the vault does not know is refused.
        vaults.save(self.campaign.anchor_path_for(name), Anchor(0, ""))
        opened = events.Opened(events.FORMAT, name, self.campaign.vault.claim())
        apply(self.history, self.campaign.journal.append(opened))


def open_lab(
    campaign: Campaign, epoch: Epoch | None, note_pause: Callable[[float], None] = lambda _: None
) -> Lab:
    """On the engine and image that the campaign has, if it has been frozen."""
    sandbox = campaign.settings.sandbox
    if epoch and campaign.history.started:
        if sandbox not in (None, campaign.history.epoch.sandbox):
            log.info("This campaign keeps its own sandbox. `goalrun epoch` can change it.")
        sandbox = campaign.history.epoch.sandbox
    elif epoch:
        sandbox = sandbox or next(iter(epoch.images))
    elif campaign.history.started:
        sandbox = sandbox or campaign.history.epoch.sandbox
    return Lab(campaign, sandbox, epoch, note_pause)
