"""The commands, from Python. Each method does what its command does, and raises where that exits 2 to 5.

Keywords are the command's flags: `run(cycles=5, model="NAME", no_tuning=True)`.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from goalrun.cli.main import dispatch
from goalrun.errors import EnvironmentFaultError, GoalrunError, RefusedError, UsageError, VoidError
from goalrun.scoring.score_line import Score

__all__ = [
    "Campaign",
    "CycleResult",
    "EnvironmentFaultError",
    "GoalrunError",
    "Reclaimed",
    "RefusedError",
    "Score",
    "SolutionFailedError",
    "Status",
    "UsageError",
    "Verdict",
    "VoidError",
]

Flag = str | float | os.PathLike[str] | Sequence[str] | None
Shape = TypeVar("Shape")


class SolutionFailedError(GoalrunError):
    """From `score`: the working solution fails, or would be rejected."""

    exit_code = 1


class Status(Struct, frozen=True):
    cycles: int
    trials: int
    best: Score | None
    stopped: Literal["bar", "saturation", "memorisation", "budget"] | None
    holdout_calls_left: int | None
    tokens: int
    dollars: float | None
    phase: str
    awaiting: dict[str, str] | None
    wall: bool = True


class CycleResult(Struct, frozen=True):
    cycle: int
    status: Literal["kept", "discarded", "failed", "rejected", "void", "blocked", "wait"] | None
    score: Score | None
    best: Score
    reason: str | None = None
    wall: bool = True


class Verdict(Struct, frozen=True):
    accepted: bool
    score: Score | None
    caveats: list[str]
    holdout_calls_left: int


class Reclaimed(Struct, frozen=True):
    bytes: int
    freed: list[dict[str, str | int]]
    notes: list[str]


class Campaign:
    def __init__(self, folder: str | os.PathLike[str] = ".") -> None:
        self.root = Path(folder).resolve()

    @classmethod
    def init(cls, folder: str | os.PathLike[str], **flags: Flag) -> "Campaign":
        """`--from` is `from_`. Paths are from the current folder, as they are for the command."""
        cls().command("init", folder, **flags)
        return cls(folder)

    def command(self, name: str, *words: str | os.PathLike[str], **flags: Flag) -> Any:
        """Any command. Returns what it prints with --json."""
        options = []
        for flag, value in flags.items():
            option = "--" + flag.strip("_").replace("_", "-")
            for it in value if isinstance(value, list | tuple) else [value]:
                if it is not None and it is not False:
                    options.append(option if it is True else f"{option}={it}")
        positional = ["--", *map(str, words)] if words else []
        return dispatch(["-C", str(self.root), name, "--json", *options, *positional]).data

    def score(self, **flags: Flag) -> Score:
        if "error" in (line := self.command("score", **flags)):
            raise SolutionFailedError(line["error"])
        return _as(Score, line)

    def start(self, **flags: Flag) -> Status:
        return _as(Status, self.command("start", **flags))

    def brief(self) -> str:
        return str(self.command("brief")["brief"])

    def cycle(self, message: str | None = None, **flags: Flag) -> CycleResult:
        return _as(CycleResult, self.command("cycle", message=message, **flags))

    def run(self, **flags: Flag) -> Status:
        return _as(Status, self.command("run", **flags))

    def accept(self, **flags: Flag) -> Verdict:
        return _as(Verdict, self.command("accept", **flags))

    def status(self) -> Status:
        return _as(Status, self.command("status"))

    def verify(self, **flags: Flag) -> bool:
        return bool(self.command("verify", **flags)["ok"])

    def report(self, **flags: Flag) -> Path:
        return Path(self.command("report", **flags)["path"])

    def gc(self) -> Reclaimed:
        return _as(Reclaimed, self.command("gc"))

    def sql(self, query: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.command("sql", query)
        return rows


def _as(shape: type[Shape], data: dict[str, Any]) -> Shape:
    best = data.get("best") or {}
    return msgspec.convert({"wall": best.get("wall", True), **data}, shape)
