"""The most trials a second that one controller can feed. The aim is 1,000.

The controller is the real command, with model-free mutation, every gate and every record. Only the
node is simulated: it reads each message, waits 20 ms, and makes up a score from the solution's hash.
A second figure leaves out the cost of mutation, with a proposer that only changes a number.
"""

import os
import statistics
import sys
import time
import zlib

import msgspec
from common import Targets, goalrun, scratch_campaign, spread
from goalrun.cli.main import main
from goalrun.jobs.order import Receipt
from goalrun.placement import messages, ssh
from goalrun.proposers.base import Proposal
from goalrun.proposers.genetic.proposer import GeneticProposer
from goalrun.scoring.score_line import Score
from trivial import CONTRACTS, SOLUTION

AIM, SHORT, LONG, REPEATS = 1000, 1024, 5120, 3
WORDS = ("--on", "ssh://simulated", "--workers", 64, "--batch", 1024, "--no-tuning")


class SimulatedNode:
    def __init__(self, *_, **__):
        pass

    def exchange(self, message, patience):
        call, value = messages.decode(message, messages.Call), None
        if isinstance(call, messages.Hello):
            value = messages.Facts("simulated", "none", 64, messages.own_build())
        elif isinstance(call, messages.Open):
            value = messages.Software("docker", "sha256:simulated")
        elif isinstance(call, messages.Measure):
            time.sleep(0.02)
            composite = zlib.crc32(repr(call.errand.solution).encode()) / 2**32
            value = messages.News(Receipt(score=Score({}, composite), seconds=0.02))
        return messages.encode(messages.Reply(msgspec.Raw(messages.encode(value))))

    def close(self):
        pass


def propose_a_number(_, plan):
    source = SOLUTION.replace("1.0", repr(plan.random.random()))
    return Proposal(plan.parent.with_text("solution/main.py", source), "Another number")


def trials_a_second():
    with scratch_campaign(CONTRACTS["calls"]) as root:
        seconds = [
            goalrun(root, "run", "--trials", trials, *WORDS, through=__file__)[1]
            for trials in (SHORT, 2 * SHORT, 2 * SHORT + LONG)
        ]
        query = f"SELECT count(composite) AS scored FROM trials WHERE trial > {2 * SHORT}"
        return (goalrun(root, "sql", query)[0][0]["scored"] - SHORT) / (seconds[2] - seconds[1])


if sys.argv[1:]:
    ssh._Connection = SimulatedNode
    if os.environ["PROPOSER"] != GeneticProposer.name:
        GeneticProposer.propose = propose_a_number
    main()
targets = Targets()
for os.environ["PROPOSER"] in (GeneticProposer.name, "a proposer that costs nothing"):
    rates = [trials_a_second() for _ in range(REPEATS)]
    claim = f"Trials a second with {os.environ['PROPOSER']}: {spread(rates, 0)}, aim {AIM}"
    targets.holds(claim, statistics.median(rates) >= AIM)
targets.exit()
