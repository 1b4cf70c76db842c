"""`goalrun run` on the default campaign, in fresh vaults, with everything on.

Each should stop with a closing report within ten minutes, and four of five as accepted.
"""

import sys

from common import SEEDS, goalrun, scratch_campaign, spread

TARGET_SECONDS, FEWEST_ACCEPTED = 600, 4

with scratch_campaign() as root:
    print(f"Best fit scores {goalrun(root, 'accept')[0]['score']['composite']:.4f} on a holdout")

seconds, accepted, reported = [], 0, True
for seed in SEEDS:
    with scratch_campaign() as root:
        status, taken = goalrun(root, "run", "--seed", seed)
        calls, _ = goalrun(root, "sql", "SELECT round(composite, 4) AS score FROM holdout")
        reported &= "## Closing report" in (root / "LOG.md").read_text()
    seconds.append(taken)
    accepted += status["stopped"] == "bar"
    print(
        f"seed {seed}: {status['stopped']} after {taken:.0f} s and {status['trials']} trials; "
        f"holdout {[it['score'] for it in calls]}",
        flush=True,
    )
print(f"{accepted} of {len(SEEDS)} accepted, in {spread(seconds, 0)} s")
missed = max(seconds) > TARGET_SECONDS or accepted < FEWEST_ACCEPTED or not reported
sys.exit("A target was missed." if missed else 0)
