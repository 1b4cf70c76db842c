"""The cost of one warm trial of a trivial solution. The target is under 20 ms in Docker.

It times `goalrun run` with one worker and everything on, at two lengths, and divides the difference
by the extra trials. So it counts proposing, storing, both sandboxes and every record.
"""

import statistics
import sys

from common import SANDBOXES, goalrun, scratch_campaign, spread
from trivial import CONTRACTS

TARGET_MS, SHORT, LONG, REPEATS = 20, 40, 640, 3


def milliseconds_a_trial(files, sandbox):
    with scratch_campaign(files) as root:
        goalrun(root, "start", "--sandbox", sandbox)
        _, short = goalrun(root, "run", "--workers", 1, "--trials", SHORT)
        _, long = goalrun(root, "run", "--workers", 1, "--trials", SHORT + LONG)
        query = f"SELECT count(composite) AS scored FROM trials WHERE trial > {SHORT}"
        scored = goalrun(root, "sql", query)[0][0]["scored"]
        return 1000 * (long - short) / (scored - SHORT)


missed = False
print(f"ms per scored trial: median (range) of {REPEATS}")
for sandbox in SANDBOXES:
    for contract, files in CONTRACTS.items():
        costs = [milliseconds_a_trial(files, sandbox) for _ in range(REPEATS)]
        print(f"{sandbox:12}{contract:8}{spread(costs)}", flush=True)
        missed |= sandbox == "docker" and statistics.median(costs) >= TARGET_MS
sys.exit(f"The target of {TARGET_MS} ms was missed." if missed else 0)
