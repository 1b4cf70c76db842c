"""What a wall is built from. It is plain data, so that another process can build the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from goalrun.goal.model import Goal
from goalrun.storage.freeze import Views

DRY_RUN, RUNNING, SCORING = "dry run", "running", "scoring"


@dataclass(frozen=True)
class Rig:
    goal: Goal
    views: Views
    datasets: Mapping[str, Path]  # by where they are mounted
    packages: Mapping[str, Path]  # by sandbox


class Watcher:
    """Hears how a run is going. This one does not listen."""

    is_listening = False

    def enter(self, phase: str) -> None:
        pass

    def hear(self, printed: bytes) -> None:
        pass
