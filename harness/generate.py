"""Makes the item streams.

goalrun runs this with the vault's secret in GOALRUN_SEED, and seals what it writes to out/.
`python3 harness/generate.py dev` writes the public dev streams again.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

ITEMS = 600
DEV_INSTANCES, HOLDOUT_INSTANCES = 2, 16  # of each family

# Each family's bin capacity, and how its sizes are drawn.
FAMILIES = {
    "uniform": (150, lambda random: random.integers(20, 101, ITEMS)),
    "weibull": (100, lambda random: np.clip(np.rint(45 * random.weibull(3, ITEMS)), 1, 100)),
    "bell": (120, lambda random: np.clip(np.rint(random.normal(42, 12, ITEMS)), 12, 90)),
}


def draw(random, count):
    return {
        family: [{"capacity": capacity, "items": sizes(random).tolist()} for _ in range(count)]
        for family, (capacity, sizes) in FAMILIES.items()
    }


def restate(random, dev):
    """The same items in another order: nothing learnt about one stream's sequence carries over."""
    return {
        family: [{**it, "items": random.permutation(it["items"]).tolist()} for it in instances]
        for family, instances in dev.items()
    }


def write(folder, split):
    folder.mkdir(parents=True, exist_ok=True)
    for family, instances in split.items():
        whole = [{**it, "items": [int(size) for size in it["items"]]} for it in instances]
        lines = [json.dumps(it, separators=(",", ":")) + "\n" for it in whole]
        (folder / f"{family}.jsonl").write_text("".join(lines))


def read(folder):
    return {
        path.stem: [json.loads(line) for line in path.read_text().splitlines()]
        for path in sorted(folder.glob("*.jsonl"))
    }


if __name__ == "__main__":
    streams = Path("eval/dev/streams")
    if sys.argv[1:] == ["dev"]:
        write(streams, draw(np.random.default_rng(0), DEV_INSTANCES))
    else:
        secret = np.random.default_rng(int(os.environ["GOALRUN_SEED"]))
        write(Path("out/holdout/inputs/streams"), draw(secret, HOLDOUT_INSTANCES))
        write(Path("out/probe/inputs/streams"), restate(secret, read(streams)))
