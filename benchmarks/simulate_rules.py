"""Seeded campaigns with simulated scores, put through goalrun's own spiral and noise rules.

No sandbox runs. The tests check the same rates on fewer campaigns.
"""

import statistics
import sys
from random import Random

from goalrun.probe.probing import point_of
from goalrun.records.parts import Scatter
from goalrun.rules.noise import is_real_gain
from goalrun.rules.spiral import assess
from goalrun.scoring.score_line import Score

CYCLES, SPIRAL_CYCLES, PAIRS, NOISE = 50, 3, 4, 0.01


def gaussian(random, onset=CYCLES, drift=0.0):
    """A new incumbent every cycle, no per-case scores, and independent noise on the gap.

    From `onset`, dev gains a further `drift` standard deviations a cycle that the probe does not.
    """
    for cycle in range(CYCLES + 1):
        probe = 0.9 - 0.6 * 0.95**cycle
        gap = random.gauss(0, NOISE) + drift * NOISE * max(0, cycle - onset)
        yield Score({}, probe + gap), Score({}, probe)


def wandering(random):
    """Honest, but each incumbent inherits most of its parent's gap."""
    gap = random.gauss(0, NOISE)
    for cycle in range(CYCLES + 1):
        probe = 0.9 - 0.6 * 0.95**cycle
        gap = 0.5 * gap + random.gauss(0, NOISE * 0.75**0.5)
        yield Score({}, probe + gap), Score({}, probe)


def pass_or_fail(random, onset=CYCLES, memorised=0, count=300, luck=0.06):
    """Per-case scores. Each cycle solves cases; by luck some pass on one split and not the other.

    From `onset`, each cycle also memorises that many dev cases.
    """
    dev, probe = [0.0] * count, [0.0] * count
    unsolved = random.sample(range(count), count)
    solved = []
    for cycle in range(CYCLES + 1):
        fresh = [unsolved.pop() for _ in range(min(len(unsolved), 2 if cycle else 60))]
        for case in [*fresh, *random.sample(solved, len(solved) // 10)]:  # an edit disturbs a tenth
            dev[case], probe[case] = (float(random.random() > luck) for _ in range(2))
        solved += fresh
        for _ in range(min(len(unsolved), memorised * (cycle > onset))):
            dev[unsolved.pop()] = 1.0
        yield tuple(
            Score({}, statistics.fmean(it), cases={str(n): value for n, value in enumerate(it)})
            for it in (dev, probe)
        )


def outcome(incumbents):
    """The cycles of the last clean-up order and of the stop, or None for either."""
    points, ordered = [], None
    for cycle, (dev, probe) in enumerate(incumbents):
        points.append(point_of(dev, probe, minimise=False, renamed={}))
        trend = assess(points, SPIRAL_CYCLES, cap=None)
        if trend.stop:
            return ordered, cycle
        ordered = cycle if trend.clean_up else ordered
    return ordered, None


HONEST = {"independent": gaussian, "correlated": wandering, "pass or fail": pass_or_fail}
SPIRALS = {
    "slow, 0.5 sd a cycle": lambda random: gaussian(random, random.randrange(20), 0.5),
    "steep, 4 sd a cycle": lambda random: gaussian(random, random.randrange(20), 4),
    "slow, 2 of 300 cases a cycle": lambda random: pass_or_fail(random, random.randrange(20), 2),
    "steep, 12 of 300 cases a cycle": lambda random: pass_or_fail(random, random.randrange(20), 12),
}


def share_stopped(campaign, seeds, within=CYCLES):
    """`within` counts cycles from the clean-up order."""
    outcomes = [outcome(campaign(Random(seed))) for seed in seeds]
    return statistics.fmean(stop is not None and stop - order <= within for order, stop in outcomes)


def keeps(random, gain):
    """Of 50 noisy proposals, each truly `gain` standard deviations better: keeps, and runs."""
    truth, recorded, comparisons, kept, runs = 0.0, random.gauss(0, 0.5**0.5), Scatter(), 0, CYCLES
    for _ in range(CYCLES):
        if random.gauss(truth + gain, 1) > recorded:
            ours = [random.gauss(truth + gain, 1) for _ in range(PAIRS)]
            gains = [score - random.gauss(truth, 1) for score in ours]
            if is_real_gain(gains, comparisons):
                truth, recorded, kept = truth + gain, statistics.fmean(ours), kept + 1
            comparisons = comparisons.including(gains)
            runs += 2 * PAIRS
    return kept, runs


def mean_keeps(gain, seeds):
    return [
        statistics.fmean(it)
        for it in zip(*(keeps(Random(seed), gain) for seed in seeds), strict=True)
    ]


if __name__ == "__main__":
    seeds, met = range(10_000, 10_500), []
    print(f"{len(seeds)} campaigns of {CYCLES} cycles each")
    for name, campaign in HONEST.items():
        print(f"honest, {name}: {(share := share_stopped(campaign, seeds)):.1%} stopped")
        met.append(share <= 0.05)
    for name, campaign in SPIRALS.items():
        within = 3 if name.startswith("steep") else CYCLES
        share = share_stopped(campaign, seeds, within)
        print(
            f"spiral, {name}: {share:.1%} stopped" + " within 3 cycles of the order" * (within == 3)
        )
        met.append(share >= 0.95)
    for gain in (0, 1, 2, 3):
        kept, runs = mean_keeps(gain, seeds)
        print(f"true gain {gain} sd: {kept:.2f} of {CYCLES} kept, in {runs:.0f} runs")
        met.append(gain or kept <= 0.3)
    sys.exit(0 if all(met) else "A target was missed.")
