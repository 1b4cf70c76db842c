"""What an unchanged eval of 100,000 files, or of 10 GB, adds to a cycle. It needs 21 GB of disk."""

import contextlib
import os
import time

from common import Targets, events_of, goalrun, scratch_campaign
from small_task import FILES, SOLUTION

TARGET_SECONDS, REPEATS = 1, 5


def many_files(folder):
    for number in range(100_000):
        if number % 1000 == 0:
            (part := folder / f"part{number // 1000}").mkdir(parents=True)
        (part / f"case{number}.txt").write_text(f"{number:08}")
    return part / f"case{number}.txt"


def ten_gigabytes(folder):
    folder.mkdir(parents=True)
    block = os.urandom(10**7)
    for number in range(100):
        with (path := folder / f"shard{number}").open("wb") as file:
            file.writelines([block] * 10)
    return path


def by_hand(root, number):
    (root / "solution/main.py").write_text(SOLUTION.format(9.0, number))
    result, seconds = goalrun(root, "cycle")
    assert result["status"] == "discarded", result
    return seconds


def within_a_run(root):
    goalrun(root, "run", "--batch", 1, "--no-tuning", "--cycles", 2 * REPEATS + 2)
    ends = [when for when, it in events_of(root) if it["type"] == "CycleEnded"]
    return (ends[-1] - ends[-1 - REPEATS]) / REPEATS


def is_caught(root, path):
    times = path.stat()
    with path.open("r+b") as file:
        file.write(b"altered")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    return "was changed" in goalrun(root, "cycle", expected=3)[0]["error"]


os.environ["GOALRUN_SANDBOX"], targets = "docker", Targets()
for name, fill in {"100,000 files": many_files, "10 GB": ten_gigabytes}.items():
    with contextlib.ExitStack() as campaigns:
        files = FILES | {"goalrun.yaml": "mlflow: false\n"}
        plain, large = (campaigns.enter_context(scratch_campaign(files)) for _ in range(2))
        last = fill(large / "eval/dev")
        time.sleep(2)  # a file that is any newer is hashed again
        goalrun(plain, "start")
        print(f"{name}: `start` takes {goalrun(large, 'start')[1]:.0f} s", flush=True)
        os.sync()
        extra = [by_hand(large, it) - by_hand(plain, it) for it in range(REPEATS)]
        targets.at_most(f"{name}: more for `goalrun cycle`, s", extra, TARGET_SECONDS)
        extra = [within_a_run(large) - within_a_run(plain)]
        targets.at_most(f"{name}: more for a cycle of `run`, s", extra, TARGET_SECONDS)
        targets.holds(
            f"{name}: a same-size edit with its time restored is caught", is_caught(large, last)
        )
targets.exit()
