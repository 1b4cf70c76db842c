"""goalrun beside OpenEvolve, SkyDiscover and GEPA, on one task and one model server.

It counts distinct solutions that were scored, from the first of them to the last, so start-up is left
out. With a slow model the clock starts at the first call. goalrun has Docker, the wall, the journal and
MLflow on. `--only-goalrun` skips the peers, and `--no-latency` the slow model.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import platformdirs
from task import BASELINE, SCORER

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
from common import Targets, events_of, goalrun, scratch_campaign, spread, wait_for_exporters  # noqa: E402

PEERS = ("openevolve==0.4.1", "skydiscover==0.1.0", "gepa==0.1.4", "numpy", "openai")
TRIALS, REPEATS, SLOW_ROUNDS = 1000, 3, 64
FILES = {
    "goal.md": "---\nscore: harness/grade.py:score\n---\n\n# Goal\n\nFit the curve.\n",
    "solution/main.py": BASELINE,
    "harness/grade.py": SCORER,
}


def peers_python():
    folder = platformdirs.user_cache_path("goalrun") / "peers"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run(
        [*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True
    )
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "--python", folder, *PEERS], check=True
    )
    return folder / "bin/python"


def raced(run, latency=0):
    """Trials a second, the model's mean latency, and seconds for the whole. `run` gives each score's time."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, HERE / "model.py", str(latency)], **pipes) as server:
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        os.environ["OPENAI_API_KEY"] = "none"
        times, seconds = run()
        first, calls, mean = json.loads(server.communicate()[0])
    scored = [it for it in times if it > first]
    if len(scored) < 0.9 * calls:
        sys.exit(
            f"{calls} model calls gave only {len(scored)} scored trials, so this runner is set up wrongly."
        )
    if not latency:  # the first score also waits for whatever a runner starts late
        first, *scored = sorted(scored)
    return len(scored) / (max(scored) - first), mean, seconds


def peer(python, name, trials, at_once):
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"SCORED": f"{folder}/scored", "PYTHONPATH": str(HERE)}
        command, began = (
            [python, HERE / "drive.py", name, str(trials), str(at_once)],
            time.perf_counter(),
        )
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit(done.stderr[-3000:])
        notes = dict(map(str.split, reversed(Path(folder, "scored").read_text().splitlines())))
        return list(map(float, notes.values())), seconds


def ours(trials, *words):
    with scratch_campaign(FILES) as root:
        starting = goalrun(root, "start", "--sandbox", "docker")[1]
        wait_for_exporters(root / ".goalrun")
        running = goalrun(
            root, "run", "--trials", trials, "--model=m", "--memory=none", "--no-tuning", *words
        )[1]
        return [
            at for at, event in events_of(root) if event["type"] == "Scored"
        ], starting + running


def with_an_instant_model(targets, python):
    runners = {"goalrun": lambda: ours(TRIALS, "--in-flight=2", "--batch=250")}
    if python:
        runners |= {
            "OpenEvolve": lambda: peer(python, "openevolve", TRIALS, 2),
            "SkyDiscover": lambda: peer(python, "skydiscover", TRIALS, 2),
            "GEPA": lambda: peer(python, "gepa", TRIALS, 2),
            "GEPA with a process per trial": lambda: peer(
                python, "gepa_with_a_process_per_trial", 200, 2
            ),
        }
    rounds = [[raced(run) for run in runners.values()] for _ in range(REPEATS)]  # taking turns
    medians = []
    for name, runs in zip(runners, zip(*rounds, strict=True), strict=True):
        rates, _, seconds = zip(*runs, strict=True)
        print(f"{name}: {spread(rates, 0)} trials/s; {spread(seconds)} s with start-up", flush=True)
        medians.append(statistics.median(rates))
    if python:
        own, *in_process, by_process = medians
        targets.holds(
            f"{own / max(in_process):.2f} times the fastest peer, target 2",
            own >= 2 * max(in_process),
        )
        targets.holds(
            f"{own / by_process:.1f} times a process per trial, target 15", own >= 15 * by_process
        )


def with_a_slow_model(targets, python):
    for at_once in (16, 64):
        rate, mean, _ = raced(
            lambda at_once=at_once: ours(
                SLOW_ROUNDS * at_once, "--in-flight", at_once, "--batch", SLOW_ROUNDS * at_once
            ),
            1,
        )
        share = rate * mean / at_once
        targets.holds(
            f"{at_once} in flight: {rate:.1f} trials/s, {share:.0%} of the ideal, target 90%",
            share >= 0.9,
        )
    rate, mean, _ = raced(lambda: ours(16 * 16, "--in-flight", 16), 1)
    print(f"16 in flight, in the default batches of 16: {rate * mean / 16:.0%} of the ideal")
    for name, trials in (
        {"openevolve": 512, "gepa": 200, "skydiscover": 16}.items() if python else ()
    ):
        rate, mean, _ = raced(lambda name=name, trials=trials: peer(python, name, trials, 16), 1)
        print(
            f"{name}, 16 in flight asked: {rate:.1f} trials/s, {rate * mean / 16:.0%} of the ideal",
            flush=True,
        )


if __name__ == "__main__":
    targets, python = Targets(), None if "--only-goalrun" in sys.argv else peers_python()
    with_an_instant_model(targets, python)
    if "--no-latency" not in sys.argv:
        with_a_slow_model(targets, python)
    targets.exit()
