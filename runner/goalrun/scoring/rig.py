"""What a wall is built from. It is plain data, so that another process can build the same."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from goalrun.goal.model import Goal
from goalrun.sandbox.base import Layout
from goalrun.scoring.measurement import Measurement
from goalrun.storage.freeze import Views

LINT, DRY_RUN, RUNNING, SCORING = "lint", "dry run", "running", "scoring"


@dataclass(frozen=True)
class Rig:
    goal: Goal
    views: Views
    datasets: Mapping[str, Path]  # by where they are mounted
    packages: Mapping[str, Path]  # by sandbox

    def moved(self, to: Callable[[Path], Path]) -> "Rig":
        """As another machine finds it."""
        views = self.views
        folders = {name: to(it) for name, it in vars(views).items() if isinstance(it, Path)}
        others, datasets, packages = (
            {name: to(it) for name, it in paths.items()}
            for paths in (views.others, self.datasets, self.packages)
        )
        return Rig(self.goal, replace(views, **folders, others=others), datasets, packages)  # type: ignore[arg-type]


class Outlets:
    """How sandboxes reach a model. With this one they do not."""

    def fitted(self, role: str, layout: Layout) -> Layout:
        return layout

    def around(self, run: Callable[[], Measurement]) -> Measurement:
        return run()


class Watcher:
    """Hears how a run is going. This one does not listen."""

    is_listening = False

    def enter(self, phase: str) -> None:
        pass

    def hear(self, printed: bytes) -> None:
        pass
