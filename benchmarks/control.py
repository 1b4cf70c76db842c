"""The default search against independent sampling, by `goalrun compare`, on three tasks.

It should reach sampling's median final score in at most half the trials.
"""

import sys

from common import QUIETLY, SEEDS, goalrun, scratch_campaign, side_by_side, spread

TRIALS = 600
TEMPLATES = ("law", "circles", "capset")


def compared(template):
    with scratch_campaign(QUIETLY) as root:
        goalrun(root, "init", "--template", template)
        result, _ = goalrun(
            root, "compare", "--trials", TRIALS, "--seed", SEEDS[0], "--seeds", len(SEEDS)
        )
    return template, *result["configurations"]


missed = False
print(f"After {TRIALS} trials")
for template, default, sampling in side_by_side(compared, [[it] for it in TEMPLATES]):
    needed = default["median_trials_to_control"]
    print(
        f"{template}: default {spread(default['finals'], 4)}, sampling {spread(sampling['finals'], 4)}"
    )
    print(
        f"  the default matched sampling after {needed} trials; by seed {default['trials_to_control']}",
        flush=True,
    )
    missed |= needed is None or needed > TRIALS / 2
sys.exit("A target was missed." if missed else 0)
