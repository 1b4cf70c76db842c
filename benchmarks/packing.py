"""Online bin packing against FunSearch's table. The search sees generated instances only.

python packing.py DATA [OR|Weibull]
DATA holds orlib/binpack1.txt to binpack4.txt and weibull5k.txt
"""

import json
import statistics
import sys
from pathlib import Path

import numpy as np
from common import QUIETLY, REPOSITORY, SEEDS, goalrun, scratch_campaign, side_by_side, spread

TRIALS = 10_000
FUNSEARCH = {"OR": 3.77, "Weibull": 0.68}
TEST_SETS = {
    "OR": {f"OR{n}": f"orlib/binpack{n}.txt" for n in range(1, 5)},
    "Weibull": {"Weibull 5k": "weibull5k.txt"},
}
# Bins over the 20 instances of OR1 to OR4.
PUBLISHED = {
    "0 * bins": ("First fit", [1044, 2162, 4255, 8430]),
    "-(bins - item)": ("Best fit", [1038, 2154, 4240, 8407]),
}

HEURISTIC = """\
# EVOLVE-BLOCK-START
import numpy as np


def priority(item, bins):
    return -(bins - item)


# EVOLVE-BLOCK-END
"""
GOAL = """\
---
solution: solution/heuristic.py
score: harness/grade.py:score
scorer_only: [eval/dev]
limits: {seconds: 20}
---
Use as few bins above the lower bound as possible. Lower is better.
"""
# Each distribution's capacity, its sizes, and how many instances of each length are searched on.
DISTRIBUTIONS = {
    "OR": (
        150,
        lambda random, n: random.integers(20, 101, n),
        {120: 500, 250: 200, 500: 60, 1000: 25},
    ),
    "Weibull": (
        100,
        lambda random, n: np.clip(np.rint(45 * random.weibull(3, n)), 1, 100),
        {5000: 16},
    ),
}


def campaign(distribution, seed):
    capacity, draw, counts = DISTRIBUTIONS[distribution]
    random = np.random.default_rng(seed)
    files = {
        **QUIETLY,
        "goal.md": GOAL,
        "harness/grade.py": Path(__file__).with_name("packing_scorer.py").read_text(),
        "solution/heuristic.py": HEURISTIC,
        "eval/dev/capacity": str(capacity),
    }
    for length, count in counts.items():
        files[f"eval/dev/items/{length}"] = draw(random, (count, length)).astype(np.uint8).tobytes()
    return files


def read_instances(path):
    """OR-Library's layout: a count, then for each a name, `capacity n best` and n sizes."""
    words = iter(Path(path).read_text().split())
    instances = []
    for _ in range(int(next(words))):
        _, capacity, count, _ = (next(words) for _ in range(4))
        instances.append(
            {"capacity": int(capacity), "items": [int(next(words)) for _ in range(int(count))]}
        )
    return instances


def measured(heuristic, distribution, data):
    """Bins used and their lower bound on each test set, item by item through the wall."""
    sets = {name: read_instances(data / path) for name, path in TEST_SETS[distribution].items()}
    files = {
        "goal.md": GOAL.replace("seconds: 20", "seconds: 300"),
        "harness/grade.py": (REPOSITORY / "harness/grade.py").read_text(),
        "solution/heuristic.py": heuristic,
    }
    for name, instances in sets.items():
        files[f"eval/dev/streams/{name}.jsonl"] = "\n".join(map(json.dumps, instances))
    with scratch_campaign(files) as root:
        shares = goalrun(root, "score")[0]["cases"]
    totals = []
    for name, instances in sets.items():
        bounds = [-(-sum(it["items"]) // it["capacity"]) for it in instances]
        used = sum(round(bound / shares[f"{name}-{n}"]) for n, bound in enumerate(bounds))
        totals.append((used, sum(bounds)))
    return totals


def searched(distribution, seed, data):
    with scratch_campaign(campaign(distribution, seed)) as root:
        status, _ = goalrun(root, "run", "--seed", seed, "--trials", TRIALS)
        heuristic = (root / "solution/heuristic.py").read_text()
    excess = [100 * (used / bound - 1) for used, bound in measured(heuristic, distribution, data)]
    rule = heuristic.partition("return ")[2].splitlines()[0]
    print(
        f"{distribution} {seed}: dev {status['best']['composite']:.2f}, test {np.round(excess, 2)}: {rule}",
        flush=True,
    )
    return excess


def main(data, distributions):
    missed = False
    for expression, (name, published) in PUBLISHED.items():
        heuristic = HEURISTIC.replace("-(bins - item)", expression)
        totals = [used for used, _ in measured(heuristic, "OR", data)]
        print(f"{name}: {totals}; published {published}", flush=True)
        missed |= totals != published
    jobs = [(distribution, seed, data) for distribution in distributions for seed in SEEDS]
    found = dict(zip(jobs, side_by_side(searched, jobs), strict=True))
    for distribution in distributions:
        target = FUNSEARCH[distribution]
        print(f"{distribution}, % of bins above the bound after {TRIALS} trials")
        results = [found[distribution, seed, data] for seed in SEEDS]
        for name, column in zip(TEST_SETS[distribution], zip(*results, strict=True), strict=True):
            print(f"  {name}: {spread(column, 2)}")
        means = list(map(statistics.fmean, results))
        print(f"  mean: {spread(means, 2)}; FunSearch {target}", flush=True)
        missed |= statistics.median(means) >= target
    return missed


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1], "orlib").is_dir():
        sys.exit(__doc__)
    sys.exit(
        "A target was missed." if main(Path(sys.argv[1]), sys.argv[2:] or DISTRIBUTIONS) else 0
    )
