"""Five `goalrun cycle` commands on the default campaign. Each should take under 10 s, and five
should beat best fit whatever the seed."""

import sys

from common import SANDBOXES, goalrun, scratch_campaign, spread

TARGET_SECONDS, CYCLES, SEEDS = 10, 5, range(100, 103)

missed = False
for sandbox in SANDBOXES:
    seconds, scores = [], []
    for seed in SEEDS:
        with scratch_campaign() as root:
            best_fit = goalrun(root, "start", "--sandbox", sandbox)[0]["best"]["composite"]
            for _ in range(CYCLES):
                cycle, taken = goalrun(root, "cycle", "--seed", seed)
                seconds.append(taken)
            scores.append(cycle["best"]["composite"])
    print(f"{sandbox}: {spread(seconds)} s a cycle")
    print(
        f"  dev composite after {CYCLES}: {spread(scores, 4)}; best fit {best_fit:.4f}", flush=True
    )
    missed |= max(seconds) >= TARGET_SECONDS or min(scores) <= best_fit
sys.exit("A target was missed." if missed else 0)
