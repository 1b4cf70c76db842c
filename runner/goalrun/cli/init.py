"""`goalrun init`."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from goalrun.cli.output import Result
from goalrun.errors import UsageError
from goalrun.records.logbook import HEADING
from goalrun.settings import load_settings
from goalrun.storage import sealing
from goalrun.storage.trees import walk
from goalrun.storage.vault import ID_FILE, Vault
from goalrun.text import some

TEMPLATES = Path(__file__).parents[1] / "templates"


def init(arguments: Namespace) -> Result:
    names = sorted(path.parent.name for path in TEMPLATES.glob("*/goal.md"))
    if arguments.template not in names:
        raise UsageError(f"Name a template with --template: {', '.join(names)}.")
    template, root = TEMPLATES / arguments.template, Path(arguments.folder).resolve()
    files = sorted(dict(walk(template, follow_links=False)))
    taken = {
        *(path.split("/")[0] for path in files),
        "eval",
        *["data"] * ("\ndatasets:" in (template / "goal.md").read_text()),
        "Makefile",
        "LOG.md",
        ID_FILE,
        ".goalrun",
    }
    if clashes := sorted(name for name in taken if os.path.lexists(root / name)):
        raise UsageError(
            f"{root} already has {some(clashes)}. Nothing was written: name a new folder."
        )
    vault = Vault(root)
    vault.prepare()
    for path in files:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(template / path, root / path)
    # It is not on the PATH when it runs from a checkout's .venv.
    command = (
        "goalrun" if shutil.which("goalrun") else f"{shlex.quote(sys.executable)} -P -m goalrun"
    )
    (root / "Makefile").write_text(
        (TEMPLATES / "Makefile").read_text().replace("?= goalrun", f"?= {command}")
    )
    (root / "LOG.md").write_text(HEADING)
    vault.claim()
    if (template / "harness/generate.py").exists():
        _make_dev(template, root, vault)
    if load_settings(root, {}).branch and shutil.which("git"):
        is_tracked = not subprocess.run(
            ["git", "rev-parse"], cwd=root, capture_output=True
        ).returncode
        if not is_tracked:
            subprocess.run(["git", "init", "--quiet"], cwd=root, capture_output=True)
    text = f"{root} is a new {arguments.template} campaign. There, run `make cycle`: it prints what to do."
    return Result({"path": str(root), "template": arguments.template}, text)


def _make_dev(template: Path, root: Path, vault: Vault) -> None:
    """From a seed that is then forgotten, so that only the vault can know dev's answers."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-I", "-B", str(template / "harness/generate.py"), "dev"]
        seed = {"GOALRUN_SEED": str(secrets.randbits(128))}
        subprocess.run(command, cwd=folder, env=os.environ | seed, umask=0o022, check=True)
        shutil.copytree(Path(folder, "out/dev/inputs"), root / "eval/dev")
        for name in ("eval", "data"):  # public instances for `certify`, and a dataset
            if Path(folder, "out", name).exists():
                shutil.copytree(Path(folder, "out", name), root / name, dirs_exist_ok=True)
        sealing.seal_by_hand(vault, "dev", "answers", Path(folder, "out/dev/answers"))
