"""What each placement costs a trial. `tests/cluster/run --bench` runs this beside real services.

As in warm_trial.py, it divides the extra time of a longer run by the extra trials.
"""

import os
import sys
import time

import services
from common import spread
from trivial import CONTRACTS
from users import UsersProject

REPEATS = 3
cluster = getattr(services, sys.argv[1].title())()
SHORT, LONG = (1, 7) if cluster.on == "slurm" else (24, 624)


def timed(project, *words):
    """Seconds on the clock, and of the controller's CPU."""
    running, began = project.spawn(*words), time.perf_counter()
    said = running.stderr.read()
    _, status, usage = os.wait4(running.pid, 0)
    assert status == 0, said
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime


def costs():
    project = UsersProject(cluster.on)
    for path, text in (CONTRACTS["calls"] | {"goalrun.yaml": "mlflow: false"}).items():
        project.write(path, text)
    project.ok("start")
    words = ("run", "--workers", 1, "--no-tuning", "--trials")
    short, long = timed(project, *words, SHORT), timed(project, *words, SHORT + LONG)
    ((scored,),) = project.sql(f"SELECT count(composite) FROM trials WHERE trial > {SHORT}")
    each = [1000 * (more - less) / (scored - SHORT) for more, less in zip(long, short, strict=True)]
    return *each, timed(project, "score")[0]


clock, cpu, command = zip(*(costs() for _ in range(REPEATS)), strict=True)
print(
    f"{sys.argv[1]:6} ms a trial: {spread(clock)}; of the controller's CPU: {spread(cpu)}; "
    f"seconds for `goalrun score`: {spread(command)}"
)
