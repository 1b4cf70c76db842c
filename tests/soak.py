"""Disturbs campaigns at random, and checks that nothing is lost. docs/faults.md has the method."""

import argparse
import functools
import itertools
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from support.faults import FullDisk, KilledContainers, Kills, LostEngine, can_mount
from support.ordeal import Ordeal, Script

# With the kills to plan in each. Docker and long jobs take several times as long to start.
ROUNDS = [
    (("model", "bubblewrap", 16), 120),
    (("search", "bubblewrap", 50, 3000), 120),
    (("model", "docker", 5), 25),
    (("tuned model", "bubblewrap", 8), 120),
    (("long jobs", "bubblewrap", 3), 25),
    (("search", "docker", 4), 25),
]
OTHER_FAULTS = {
    "campaign-disk": ("bubblewrap", functools.partial(FullDisk, place="campaign", stride=2)),
    "vault-disk": ("bubblewrap", functools.partial(FullDisk, place="vault", stride=12)),
    "engine": ("docker", functools.partial(LostEngine, count=15)),
    "container": ("docker", KilledContainers),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--faults", nargs="*", choices=OTHER_FAULTS, default=list(OTHER_FAULTS))
    options = parser.parse_args()
    if any(it.endswith("disk") for it in options.faults) and not can_mount():
        parser.error("a full disk needs root, to mount a tmpfs. Use --faults engine container")
    failures = report("kill -9", kills(options.kills, options.seed))
    for name in options.faults:
        sandbox, fault = OTHER_FAULTS[name]
        failures += report(
            name, [fault(Script("model", sandbox, 5, seed=options.seed), options.seed)]
        )
    return int(bool(failures))


def kills(wanted, first_seed):
    for seed in itertools.count(first_seed):
        if wanted <= 0:
            return
        script, count = ROUNDS[seed % len(ROUNDS)]
        yield (ordeal := Kills(Script(*script, seed=seed), seed, count, wanted))
        wanted -= len(ordeal.blows) or 1


def report(name, ordeals):
    """Returns how many failed."""
    blows, outcomes, began = [], Counter(), time.monotonic()
    for ordeal in ordeals:
        outcomes[outcome := "ok" if holds(ordeal) else "FAILED"] += 1
        blows += ordeal.blows
        script, seconds = ordeal.script, time.monotonic() - began
        where = f"seed {script.seed}, {script.proposer} in {script.sandbox}"
        print(f"{name}, {where}: {outcome}, {len(blows)} so far in {seconds:.0f} s", flush=True)
    print(
        f"== {name}: {len(blows)} times in {outcomes.total()} rounds, of which {outcomes['FAILED']} "
        f"failed. {time.monotonic() - began:.0f} s on {os.cpu_count()} cores, "
        f"at a load of {os.getloadavg()[2]:.1f}."
    )
    for aspect in blows[0] if blows else ():
        counts = Counter(it[aspect] for it in blows).most_common()
        print(f"   {aspect}: " + ", ".join(f"{it} {count}" for it, count in counts), flush=True)
    return outcomes["FAILED"]


def holds(ordeal):
    base = Path(tempfile.mkdtemp(prefix="goalrun-soak-")).resolve()
    try:
        ordeal.go_through(base / "troubled", Ordeal(ordeal.script).go_through(base / "calm"))
    except AssertionError:
        traceback.print_exc()
        print(f"The campaigns are kept in {base}. The last blows: {ordeal.blows[-2:]}")
        return False
    shutil.rmtree(base)
    return True


if __name__ == "__main__":
    sys.exit(main())
