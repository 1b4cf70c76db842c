"""Every holdout call ever made with this vault.

A call counts against its campaign, the holdout's content, and the harness in that folder. So
neither a new history, clone or epoch nor a new ID starts the budget again.
"""

import contextlib
import math
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from goalrun.errors import RefusedError
from goalrun.goal.model import Bar, HoldoutBudget
from goalrun.records.events import HoldoutResult
from goalrun.storage import vault as vaults
from goalrun.storage.freeze import Epoch
from goalrun.storage.trees import digest_of, subtree
from goalrun.storage.vault import Vault

USUAL_BUDGET = HoldoutBudget(calls=6, hours=48)
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Moment(msgspec.Struct, frozen=True):
    wall: float
    boot: str | None = None  # within one boot, uptime is a clock that nobody can set
    uptime: float = 0

    def seconds_since(self, earlier: "Moment") -> float:
        same_boot = self.boot and self.boot == earlier.boot
        return self.uptime - earlier.uptime if same_boot else self.wall - earlier.wall


def now() -> Moment:
    if not _BOOT_ID.exists():
        return Moment(time.time())
    return Moment(
        time.time(), _BOOT_ID.read_text().strip(), time.clock_gettime(time.CLOCK_BOOTTIME)
    )


class Charge(msgspec.Struct):
    id: str
    campaign: str
    holdout: str  # a digest of its cases, whatever their files are called
    place: str  # a digest of the campaign's folder and harness
    measured: str  # a digest of the solution and of all that decides its score
    moment: Moment
    budget: HoldoutBudget
    bar: Bar
    result: HoldoutResult | None = None  # None if the run never finished


class Ledger:
    def __init__(self, vault: Vault, epoch: Epoch) -> None:
        self._path = vault.path / "ledger.json"
        self._campaign = str(vault.id)
        self._place = digest_of({**subtree(epoch.files, "harness"), "": vault.checkout.name})
        self.holdout = epoch.holdout_cases
        self.budget = (
            USUAL_BUDGET if epoch.holdout_budget == HoldoutBudget() else epoch.holdout_budget
        )

    def charges(self) -> list[Charge]:
        return [
            it
            for it in self._all()
            if self._campaign == it.campaign
            or self.holdout == it.holdout
            or self._place == it.place
        ]

    def recorded(self, measured: str) -> HoldoutResult | None:
        return next(
            (it.result for it in self._all() if it.measured == measured and it.result), None
        )

    def unsettled(self, measured: str) -> list[str]:
        return [it.id for it in self.charges() if it.measured == measured and not it.result]

    def calls_left(self) -> int:
        charges = self.charges()
        in_window = (self.budget.calls or math.inf) - len(self._waits(charges))
        return int(max(0, min(in_window, (self.budget.total or math.inf) - len(charges))))

    def is_exhausted(self) -> bool:
        return len(self.charges()) >= (self.budget.total or math.inf)

    def refuse_if_spent(self) -> None:
        charges, budget = self.charges(), self.budget
        if self.is_exhausted():
            raise RefusedError(
                f"All {budget.total} holdout calls that goal.md allows are spent. None comes free."
            )
        if budget.calls and len(waits := self._waits(charges)) >= budget.calls:
            wait = sorted(waits)[-budget.calls]
            when = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(time.time() + wait + 59))
            raise RefusedError(
                f"The holdout budget of {budget.calls} in {budget.hours:g} hours is spent. "
                f"The next call is free at {when}, in {wait / 3600:.1f} hours."
            )

    def charge(self, measured: str, bar: Bar) -> str:
        """Durable before it returns, and never refunded."""
        with self._changing() as charges:
            self.refuse_if_spent()
            # Never earlier than the last, so a clock set back cannot make a call look old.
            moment = now()
            wall = max([moment.wall, *(it.moment.wall for it in self.charges())])
            moment = msgspec.structs.replace(moment, wall=wall)
            name = secrets.token_hex(8)
            charges.append(
                Charge(
                    name,
                    self._campaign,
                    self.holdout,
                    self._place,
                    measured,
                    moment,
                    self.budget,
                    bar,
                )
            )
        return name

    def settle(self, charge: str, result: HoldoutResult) -> None:
        with self._changing() as charges:
            next(it for it in charges if it.id == charge).result = result

    def _waits(self, charges: list[Charge]) -> list[float]:
        """For each call still in the window, the seconds until it leaves."""
        window, moment = (self.budget.hours or 0) * 3600, now()
        return [wait for it in charges if (wait := window - moment.seconds_since(it.moment)) > 0]

    def _all(self) -> list[Charge]:
        return vaults.load(self._path, list[Charge]) or []

    @contextlib.contextmanager
    def _changing(self) -> Iterator[list[Charge]]:
        from filelock import FileLock

        with FileLock(self._path.with_suffix(".lock")):
            charges = self._all()
            yield charges
            vaults.save(self._path, charges)
