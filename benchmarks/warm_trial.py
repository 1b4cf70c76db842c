"""The cost of one warm trial of a trivial solution. The target is under 20 ms in Docker.

It times `goalrun run` with one worker and everything on, at two lengths, and divides the difference
by the extra trials. So it counts proposing, storing, both sandboxes and every record.
"""

import statistics
import sys

from common import SANDBOXES, goalrun, scratch_campaign, spread

TARGET_MS, SHORT, LONG, REPEATS = 20, 40, 640, 3

SOLUTION = "import numpy\n# EVOLVE-BLOCK-START\ndef f(x):\n    return x + 1.0\n# EVOLVE-BLOCK-END\n"
CONTRACTS = {
    "calls": {
        "goal.md": "---\nscore: harness/grade.py:score\n---\n",
        "solution/main.py": SOLUTION,
        "harness/grade.py": "def score(solution):\n"
        "    return {'composite': -abs(float(solution.f(2.0)) - 42)}\n",
    },
    "files": {
        "goal.md": "---\nrun: python3 solution/main.py\nscore: python3 harness/score.py\n---\n",
        "solution/main.py": SOLUTION + "open('out/y', 'w').write(str(float(f(2.0))))\n",
        "harness/score.py": "import json\n"
        "print(json.dumps({'composite': -abs(float(open('out/y').read()) - 42)}))\n",
    },
}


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
