"""What passes between a controller and a job's keeper, through the job's folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from goalrun import errors
from goalrun.endpoint import Endpoint
from goalrun.placement.parcels import Parcel
from goalrun.records.events import Ran
from goalrun.relay.meter import Reading
from goalrun.sandbox.gpus import Wanted
from goalrun.scoring.measurement import Failure, Measurement, Task
from goalrun.scoring.rig import Rig
from goalrun.scoring.score_line import Score
from goalrun.spending import Caps
from goalrun.storage.trees import write_atomically

Message = TypeVar("Message")


@dataclass(frozen=True)
class Site:
    rig: Rig
    sandbox: str
    image: str
    root: Path
    vault: Path
    gpus: Wanted
    endpoint: Endpoint | None

    def name_of(self, task: Task, data: str) -> str:
        """By all that decides the result, so that the same command finds the same job.

        `data` is the datasets' signature: a job that saw them changed must never be found.
        """
        model = self.endpoint and self.endpoint.model.name
        rival = task.earlier and task.earlier.hash
        what = (task.solution.hash, task.seed, task.screening, rival, task.slice)
        where = (self.rig.goal, self.rig.views, self.rig.packages, data, self.image, model)
        return hashlib.sha256(
            msgspec.json.encode([what, where], enc_hook=str, order="deterministic")
        ).hexdigest()[:12]


@dataclass(frozen=True)
class Order:
    site: Site
    task: Task
    caps: Caps
    reading: Reading
    meter: Path
    parcels: tuple[Parcel, ...] = ()  # to be checked on another machine
    checksums: Path | None = None  # a cache for that
    is_batch: bool = False  # a scheduler has given it a node and its GPUs


@dataclass(frozen=True)
class Fault:
    kind: Literal[
        "UsageError",
        "VoidError",
        "RefusedError",
        "BudgetSpentError",
        "EnvironmentFaultError",
        "UnfitNodeError",
    ]
    arguments: tuple[Any, ...]

    @staticmethod
    def of(error: errors.GoalrunError) -> "Fault":
        if isinstance(error, errors.BudgetSpentError):
            return Fault("BudgetSpentError", (error.detail, error.is_goals))
        kind = next(it for it in type(error).__mro__ if it.__module__ == errors.__name__)
        return Fault(kind.__name__, (str(error),))  # type: ignore[arg-type]

    def as_error(self) -> errors.GoalrunError:
        error: errors.GoalrunError = getattr(errors, self.kind)(*self.arguments)
        return error


@dataclass(frozen=True)
class Receipt:
    fault: Fault | None = None
    score: Score | None = None
    failure: Failure | None = None
    seconds: float = 0
    log: str = ""
    stages: tuple[float, ...] = ()
    passed_stages: bool = True
    ran: Ran | None = None

    @staticmethod
    def of(run: Measurement, ran: Ran | None) -> "Receipt":
        failure = run.result if isinstance(run.result, Failure) else None
        return Receipt(
            None, run.score, failure, run.seconds, run.log, run.stages, run.passed_stages, ran
        )

    def measurement(self) -> Measurement:
        if self.fault:
            raise self.fault.as_error()
        result = self.score or self.failure
        assert result
        return Measurement(
            result, self.seconds, self.log, self.stages, self.passed_stages, self.ran
        )


def write(path: Path, message: Order | Receipt) -> None:
    write_atomically(path, msgspec.json.encode(message, enc_hook=str))


def read(path: Path, kind: type[Message]) -> Message:
    return msgspec.json.decode(path.read_bytes(), type=kind, dec_hook=lambda _, it: Path(it))
