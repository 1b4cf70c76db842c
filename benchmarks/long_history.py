"""What 100,000 trials do to the cost of a trial, to memory, to resuming and to the quick commands.

Each long history is grown by grow.py, and so is a short one to hold it against. What is timed is the
real command on top of them, in Docker with MLflow on.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from common import (
    REPOSITORY,
    Targets,
    environment,
    events_of,
    goalrun,
    seconds_of,
    spread,
    write_files,
)
from goalrun.records.tracking import wait_for_exporters
from small_task import BY_A_MODEL, FILES, instant_model

SHORT, REPEATS = 1000, 3
ONE_AT_A_TIME = ("--workers", 1, "--in-flight", 1)


@dataclass(frozen=True)
class Kind:
    name: str
    flags: tuple[object, ...]
    trials: int
    timed: int  # trials, in each of the repeats


KINDS = (
    Kind("model-free", ("--no-tuning",), 100_000, 360),
    Kind("model", (*BY_A_MODEL, "--batch", 64), 100_000, 448),
    Kind("one-trial-cycles", (*BY_A_MODEL, "--batch", 1), 10_000, 80),
)
# MLflow would take longer over the grown cycles than everything else here, so it begins after them.
SKIP_THE_BACKLOG = """
import sys, mlflow
client = mlflow.MlflowClient("sqlite:///.goalrun/mlflow.db")
experiments = [it.experiment_id for it in client.search_experiments()]
(epoch,) = client.search_runs(experiments, "attributes.run_name = 'epoch 1'")
client.set_tag(epoch.info.run_id, "goalrun.exported", sys.argv[1])
"""


def grow(root, kind, trials, files=FILES):
    def python(*words, **variables):
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(
            command, cwd=root, env=environment(root, **variables), capture_output=True
        )
        if done.returncode:
            sys.exit(done.stderr.decode()[-3000:])

    if not root.exists():
        write_files(root, files)
        goalrun(root, "start")
        wait_for_exporters(root / ".goalrun")
    flags = (*kind.flags, *ONE_AT_A_TIME, "--trials", trials)
    python(REPOSITORY / "benchmarks/grow.py", "run", *flags, GOALRUN_MLFLOW="false")
    cycles = goalrun(root, "status")[0]["cycles"]
    python("-c", SKIP_THE_BACKLOG, cycles, MLFLOW_DISABLE_TELEMETRY="true")


def grow_both(base, kind):
    long, short = (base / f"{kind.name}-{it}" / "campaign" for it in ("long", "short"))
    grow(long, kind, kind.trials)
    shutil.rmtree(short.parent, ignore_errors=True)
    # Mutating a large expression costs more, so both must have one of the same size.
    grow(short, kind, SHORT, FILES | {"solution/main.py": (long / "solution/main.py").read_text()})
    return short, long


@dataclass(frozen=True)
class Run:
    ms_a_trial: float
    seconds_to_resume: float
    megabytes: float
    cpu_seconds: float


def run_on(root, kind):
    total = goalrun(root, "status")[0]["trials"] + kind.timed
    command = [
        sys.executable,
        "-m",
        "goalrun",
        "run",
        *map(str, kind.flags),
        "--trials",
        str(total),
    ]
    offset, began = (root / ".goalrun/journal.jsonl").stat().st_size, time.time()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, cwd=root, env=environment(root), stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(output.read().decode())
    wait_for_exporters(root / ".goalrun")
    events = events_of(root, offset)
    first = next(when for when, it in events if it["type"] == "Scored")
    # From the end of the first cycle, in which the sandboxes start.
    ends = [at for at, (_, it) in enumerate(events) if it["type"] == "CycleEnded"]
    trials = sum(it["type"] == "Proposed" for _, it in events[ends[0] :])
    seconds = events[ends[-1]][0] - events[ends[0]][0]
    return Run(
        1000 * seconds / trials,
        first - began,
        usage.ru_maxrss * 1024 / 10**6,
        usage.ru_utime + usage.ru_stime,
    )


def reports_damage(root):
    with (root / ".goalrun/journal.jsonl").open("r+b", buffering=0) as journal:
        middle = journal.seek(0, os.SEEK_END) // 2
        honest = os.pread(journal.fileno(), 1, middle)
        try:
            os.pwrite(journal.fileno(), bytes([honest[0] ^ 1]), middle)
            return "altered" in goalrun(root, "status", expected=3)[0].get("error", "")
        finally:
            os.pwrite(journal.fileno(), honest, middle)


def measure(kind, short, long):
    before, after = zip(
        *([run_on(it, kind) for it in (short, long)] for _ in range(REPEATS)), strict=True
    )
    costs = [[it.ms_a_trial for it in runs] for runs in (before, after)]
    name = f"{kind.name}, after {kind.trials:,} trials"
    print(f"       {name}: {spread(costs[1])} ms a trial, and {spread(costs[0])} after {SHORT:,}")
    cpu = [spread([it.cpu_seconds for it in runs]) for runs in (after, before)]
    print(f"       {name}: {cpu[0]} s of the controller's CPU for the whole command, and {cpu[1]}")
    ratio = statistics.median(costs[1]) / statistics.median(costs[0])
    targets.at_most(f"{name}: cost of a trial, times", [ratio], 1.2)
    targets.at_most(f"{name}: peak memory, MB", [max(it.megabytes for it in after)], 300, 0)
    targets.at_most(
        f"{name}: resuming, to the first score, s", [it.seconds_to_resume for it in after], 3
    )
    for word in ("--help", "check", "status"):
        targets.at_most(f"{name}: {word}, s", [seconds_of(long, word) for _ in range(5)], 0.3)
    targets.holds(f"{name}: status reports one bit changed halfway through", reports_damage(long))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", help="keeps the long histories for the next time")
parser.add_argument("--only", choices=[it.name for it in KINDS])
options = parser.parse_args()
kinds = [it for it in KINDS if options.only in (None, it.name)]
os.environ["GOALRUN_SANDBOX"], targets = "docker", Targets()
with contextlib.ExitStack() as held:
    base = Path(options.folder or held.enter_context(tempfile.TemporaryDirectory())).resolve()
    held.enter_context(instant_model())
    print("Growing the histories", flush=True)
    with ThreadPoolExecutor(2) as pool:
        pairs = list(pool.map(lambda kind: grow_both(base, kind), kinds))
    os.sync()
    for kind, pair in zip(kinds, pairs, strict=True):
        measure(kind, *pair)
targets.exit()
