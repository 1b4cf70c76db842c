"""A campaign on its way to disk. Nothing is written unless all of it can be, and nothing is replaced."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from goalrun.errors import UsageError
from goalrun.gates import snooping, tables
from goalrun.gates.base import Candidate
from goalrun.goal.phrases.conduct import USUAL_DATA_FILE, USUAL_LITERALS
from goalrun.storage.snapshots import Snapshot
from goalrun.storage.trees import create_readable
from goalrun.text import some

TEMPLATES = Path(__file__).parents[1] / "templates"


@dataclass
class Draft:
    root: Path
    front: dict[str, Any] = field(default_factory=dict)
    prose: str = ""
    files: dict[str, str | bytes | Path] = field(default_factory=dict)  # a path is copied
    sealed: dict[tuple[str, str], dict[str, bytes | Path]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add_harness(self, name: str, target: str) -> None:
        self.files[f"harness/{target}"] = TEMPLATES / "adapters" / name

    def write(self) -> None:
        if self.front:
            self.files["goal.md"] = f"---\n{as_yaml(self.front)}---\n\n{self.prose.strip()}\n"
        blocked = {
            str(it)
            for path in self.files
            for it in Path(path).parents
            if (self.root / it).is_file()
        }
        if clashes := sorted(
            {it for it in self.files if os.path.lexists(self.root / it)} | blocked
        ):
            raise UsageError(f"{self.root} already has {some(clashes)}. Nothing was written.")
        if not any(
            os.path.lexists(self.root / it) for it in ("Makefile", "makefile", "GNUmakefile")
        ):
            self.files["Makefile"] = _makefile()
        put_files(self.root, self.files)


def put_files(folder: Path, files: Mapping[str, str | bytes | Path]) -> None:
    for path, content in files.items():
        with create_readable(folder / path) as file:  # a dataset is mounted as it lies
            if isinstance(content, Path):
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
            else:
                file.write(content.encode() if isinstance(content, str) else content)


def as_yaml(settings: dict[str, Any]) -> str:
    """JSON is YAML, and leaves no doubt about what is text."""
    return "".join(
        f"{name}: {json.dumps(it, ensure_ascii=False)}\n" for name, it in settings.items()
    )


def usual_rules(solution: Snapshot, budget: str = "8 hours") -> str:
    """The usual anti-goals, less any that the solution as it stands would fail."""
    start = Candidate(solution)
    rules = {
        "No behaviour conditional on being scored.": snooping.scorer_probing(start),
        f"No lookup table over {USUAL_LITERALS} entries.": tables.literal_tables(
            USUAL_LITERALS, start
        ),
        f"No data file above {USUAL_DATA_FILE // 1000} KB.": tables.data_files(
            USUAL_DATA_FILE, start
        ),
    }
    listed = "".join(f"- {rule}\n" for rule, objection in rules.items() if not objection)
    stops = f"## Stop conditions\n\n- No improvement in 20 cycles.\n- Budget: {budget}.\n"
    return f"## Anti-goals\n\n{listed}\n{stops}" if listed else stops


def _makefile() -> str:
    # It is not on the PATH when it runs from a checkout's .venv.
    command = (
        "goalrun" if shutil.which("goalrun") else f"{shlex.quote(sys.executable)} -P -m goalrun"
    )
    return (TEMPLATES / "Makefile").read_text().replace("?= goalrun", f"?= {command}")
