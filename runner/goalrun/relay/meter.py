"""What relayed calls have cost. Any process may add to it, and the controller books it later.

A call's prompt is charged before it is sent, and a second entry corrects that once it has ended.
It is in the vault, since a hidden run's calls could spell out its data.
"""

import contextlib
import fcntl
import os
from itertools import groupby
from pathlib import Path

import msgspec

from goalrun.records.events import Relayed
from goalrun.storage import vault as vaults


class Reading(msgspec.Struct, frozen=True):
    """A history's totals, and how much of the meter they include."""

    tokens: int
    dollars: float
    offset: int


class Meter:
    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, call: Relayed) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        fd = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)  # appends from several machines are not atomic
            # A line of its own, even after one that a full disk has torn.
            os.write(fd, b"\n" + msgspec.json.encode(call) + b"\n")
        finally:
            os.close(fd)

    def total(self, reading: Reading) -> tuple[int, float]:
        calls = self._since(reading.offset)[0]
        return (
            reading.tokens + sum(it.prompt_tokens + it.reply_tokens for it in calls),
            reading.dollars + sum(it.dollars or 0 for it in calls),
        )

    def unbooked(self, offset: int) -> tuple[list[Relayed], int]:
        """Totals by role and model, and the offset at which they end."""
        calls, end = self._since(offset)
        calls.sort(key=_account)
        totals = (_summed(list(group)) for _, group in groupby(calls, _account))
        return [it for it in totals if it.calls or it.prompt_tokens or it.reply_tokens], end

    @property
    def booked(self) -> int:
        """So that a new history does not pay for an earlier one's calls."""
        return vaults.load(self.path.with_suffix(".booked"), int) or 0

    def mark_booked(self, offset: int) -> None:
        vaults.save(self.path.with_suffix(".booked"), offset)

    def _since(self, offset: int) -> tuple[list[Relayed], int]:
        if not self.path.exists():
            return [], offset
        with self.path.open("rb") as file:
            file.seek(offset)
            whole = b"".join(file.read().rpartition(b"\n")[:2])
        calls = []
        for line in filter(None, whole.split(b"\n")):
            with contextlib.suppress(msgspec.DecodeError):
                calls.append(_decode(line))
        return calls, offset + len(whole)


_decode = msgspec.json.Decoder(Relayed).decode


def _account(call: Relayed) -> tuple[str, str]:
    return call.role, call.model


def _summed(calls: list[Relayed]) -> Relayed:
    costs = [it.dollars for it in calls if it.dollars is not None]
    return Relayed(
        *_account(calls[0]),
        prompt_tokens=sum(it.prompt_tokens for it in calls),
        reply_tokens=sum(it.reply_tokens for it in calls),
        dollars=round(sum(costs), 12) if costs else None,
        calls=sum(it.calls for it in calls),
        estimated=sum(it.estimated for it in calls),
    )
