"""What the benchmarks share: a throwaway campaign, and the real command."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from goalrun.records.tracking import wait_for_exporters

REPOSITORY = Path(__file__).parents[1]
SEEDS = range(1, 6)
QUIETLY = {"goalrun.yaml": "mlflow: false\nworkers: 1\n"}
SANDBOXES = ("docker", "bubblewrap")


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def environment(root, **more):
    return os.environ | {"GOALRUN_VAULT": str(root.parent / "vault"), **more}


@contextlib.contextmanager
def scratch_campaign(files=None):
    """With a vault of its own. Without `files`, it is a copy of the default campaign."""
    with tempfile.TemporaryDirectory() as base:
        root = Path(base, "campaign")
        root.mkdir()
        write_files(root, files or {})
        for name in () if files else ("goal.md", "spec.md", "harness", "eval", "solution"):
            source = REPOSITORY / name
            (shutil.copytree if source.is_dir() else shutil.copy)(source, root / name)
        try:
            yield root
        finally:
            wait_for_exporters(root / ".goalrun")


def goalrun(root, *words, expected=1, through=None):
    """The command's JSON result, and its wall-clock seconds."""
    began = time.perf_counter()
    command = [
        sys.executable,
        *([through] if through else ["-m", "goalrun"]),
        *map(str, words),
        "--json",
    ]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, env=environment(root))
    if done.returncode not in (0, expected):
        sys.exit(done.stderr)
    return json.loads(done.stdout), time.perf_counter() - began


def seconds_of(root, word):
    began = time.perf_counter()
    command = [sys.executable, "-m", "goalrun", word]
    subprocess.run(command, cwd=root, env=environment(root), capture_output=True, check=True)
    return time.perf_counter() - began


def events_of(root, offset=0):
    """The journal's from that byte on, each with its time."""
    with (root / ".goalrun/journal.jsonl").open("rb") as journal:
        journal.seek(offset)
        return [(it["entry"]["time"], it["entry"]["event"]) for it in map(json.loads, journal)]


class Targets:
    """Prints each figure against its target, and remembers the misses."""

    def __init__(self):
        self._missed = []

    def at_most(self, name, values, target, digits=2):
        shown = spread(values, digits) if values[1:] else f"{values[0]:.{digits}f}"
        self.holds(f"{name}: {shown}, target {target}", statistics.median(values) <= target)

    def holds(self, claim, is_met):
        print(f"{'met   ' if is_met else 'MISSED'} {claim}", flush=True)
        self._missed += [claim] * (not is_met)

    def exit(self):
        sys.exit("\n".join(["Missed:", *self._missed]) if self._missed else 0)


def side_by_side(function, jobs):
    """One campaign to a core. For benchmarks that count evaluations, and do not time them."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(lambda job: function(*job), jobs)


def spread(values, digits=1):
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
