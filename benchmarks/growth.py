"""Whether cost grows faster than the input. Words on the command line choose kinds or shapes.

Each shape is run at its kind's usual size, at ten times that and at a hundred times, each in a
process of its own so that no cache helps. It counts CPU time, so other work on the machine matters
little. Ten times the input costs 10 times as much if cost is linear, and 100 if it is quadratic.
"""

import gc
import itertools
import math
import multiprocessing
import os
import resource
import sys

from growth_inputs import KINDS, REFUSED

MOST_GROWTH = 20  # room for sorting, the garbage collector and data that outgrows the CPU's caches
FLOOR_MS = 2  # less is mostly noise
PATIENCE_SECONDS, TRIES = 30, 3


def cpu_ms():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return 1000 * sum(it.ru_utime + it.ru_stime for it in usages)


def measure(kind, shape, size, result):
    resource.setrlimit(resource.RLIMIT_CPU, (PATIENCE_SECONDS, PATIENCE_SECONDS))
    with kind.prepared(shape(size)) as work:
        gc.freeze()
        began = cpu_ms()
        is_refused = work() is REFUSED
        result[:] = cpu_ms() - began, is_refused


def cost(kind, shape, size):
    """Its time, which is infinite if it crashes or does not finish, and whether it was refused."""
    forks = multiprocessing.get_context("fork")
    result = forks.RawArray("d", [math.inf, False])
    process = forks.Process(target=measure, args=(kind, shape, size, result))
    process.start()
    process.join()
    return tuple(result)


def growth(costs):
    times = [ms for ms, _ in costs]
    if math.inf in times:
        return math.inf
    return max(large / max(small, FLOOR_MS) for small, large in itertools.pairwise(times))


def costs_of(kind, shape):
    """Noise only adds time, so a miss is measured again and the least of each figure is kept."""
    costs = [(math.inf, False)] * 3
    for _ in range(TRIES):
        costs = [min(it, cost(kind, shape, kind.usual * 10**at)) for at, it in enumerate(costs)]
        if not MOST_GROWTH < growth(costs) < 3 * MOST_GROWTH:
            break
    return costs


os.environ["GOALRUN_MLFLOW"] = "false"
gc.set_threshold(20_000)  # as the command does
missed = []
print(f"{'ms of CPU (* refused)':48}{'usual':>9}{'10x':>10}{'100x':>10}{'growth':>9}")
for kind in KINDS:
    shapes = {f"{kind.name}: {name}": shape for name, shape in kind.shapes.items()}
    chosen = {name: it for name, it in shapes.items() if all(w in name for w in sys.argv[1:])}
    for shape in list(chosen.values())[:1]:
        with kind.prepared(shape(kind.usual // 2)) as warm_up:  # imports, and compiled patterns
            warm_up()
    for name, shape in chosen.items():
        costs = costs_of(kind, shape)
        cells = "".join(f"{ms:9.1f}{'*' if is_refused else ' '}" for ms, is_refused in costs)
        print(f"{name:48}{cells}{growth(costs):8.1f}", flush=True)
        missed += [name] * (growth(costs) > MOST_GROWTH)
sys.exit(f"Over {MOST_GROWTH} times the cost for ten times the input: {missed}" if missed else 0)
