"""The default search against independent sampling, by `goalrun compare`, on four tasks.

On three of them it should reach sampling's median final score in at most half the trials.
"""

import sys

from common import QUIETLY, SEEDS, goalrun, scratch_campaign, side_by_side, spread

TRIALS = 600
TASKS = ("packing", "law", "circles", "capset")  # the default campaign, and three templates


def compared(template):
    with scratch_campaign(None if template == "packing" else QUIETLY) as root:
        if template == "packing":
            (root / "goalrun.yaml").write_text(QUIETLY["goalrun.yaml"])
        else:
            goalrun(root, "init", "--template", template)
        result, _ = goalrun(
            root, "compare", "--trials", TRIALS, "--seed", SEEDS[0], "--seeds", len(SEEDS)
        )
    return template, *result["configurations"]


met = 0
print(f"After {TRIALS} trials")
for template, default, sampling in side_by_side(compared, [[it] for it in TASKS]):
    needed = default["median_trials_to_control"]
    print(
        f"{template}: default {spread(default['finals'], 4)}, sampling {spread(sampling['finals'], 4)}"
    )
    print(
        f"  the default matched sampling after {needed} trials; by seed {default['trials_to_control']}",
        flush=True,
    )
    met += needed is not None and needed <= TRIALS / 2
sys.exit("A target was missed." if met < 3 else 0)
