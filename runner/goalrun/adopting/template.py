"""A campaign from one of the templates that goalrun ships."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from goalrun.adopting.draft import TEMPLATES, Draft
from goalrun.errors import UsageError
from goalrun.records.logbook import HEADING
from goalrun.storage.trees import walk
from goalrun.storage.vault import ID_FILE
from goalrun.text import some


def names() -> list[str]:
    return sorted(path.parent.name for path in TEMPLATES.glob("*/goal.md"))


def from_template(root: Path, name: str) -> Draft:
    if name not in names():
        raise UsageError(f"There is no template {name!r}. There are: {', '.join(names())}.")
    template = TEMPLATES / name
    draft = Draft(root, files={"LOG.md": HEADING})
    draft.files |= {path: template / path for path, _ in walk(template, follow_links=False)}
    if (generator := template / "harness/generate.py").exists():
        _add_dev(generator, draft)
    # A template's files must not be mixed in with anyone else's.
    taken = {*(path.split("/")[0] for path in draft.files), "eval", "Makefile", ID_FILE, ".goalrun"}
    if clashes := sorted(it for it in taken if os.path.lexists(root / it)):
        raise UsageError(
            f"{root} already has {some(clashes)}. Nothing was written: name a new folder."
        )
    return draft


def ensure_repository(root: Path) -> None:
    if (
        shutil.which("git")
        and subprocess.run(["git", "rev-parse"], cwd=root, capture_output=True).returncode
    ):
        subprocess.run(["git", "init", "--quiet"], cwd=root, capture_output=True)


def _add_dev(generator: Path, draft: Draft) -> None:
    """From a seed that is then forgotten, so that only the vault can know dev's answers."""
    with tempfile.TemporaryDirectory() as folder:
        seed = {"GOALRUN_SEED": str(secrets.randbits(128))}
        command = [sys.executable, "-I", "-B", str(generator), "dev"]
        subprocess.run(command, cwd=folder, env=os.environ | seed, check=True)
        for path, entry in walk(Path(folder, "out"), follow_links=False):
            data = Path(entry).read_bytes()
            if path.startswith("dev/answers/"):
                draft.sealed.setdefault(("dev", "answers"), {})[
                    path.removeprefix("dev/answers/")
                ] = data
            else:  # dev's inputs, public instances for `certify`, or a dataset
                draft.files[path.replace("dev/inputs/", "eval/dev/", 1)] = data
