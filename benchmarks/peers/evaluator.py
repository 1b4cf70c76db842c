"""The scorer, as a peer calls it. It notes each solution that it scores, and when."""

import hashlib
import os
import sys
import time
import types
from pathlib import Path

from task import SCORER

scorer = types.ModuleType("scorer")
exec(SCORER, vars(scorer))


def score_source(source):
    solution = types.ModuleType("solution")
    exec(source, vars(solution))
    composite = scorer.score(solution)["composite"]
    with open(os.environ["SCORED"], "a") as notes:
        notes.write(f"{hashlib.sha256(source.strip().encode()).hexdigest()} {time.time()}\n")
    return composite


def evaluate(program_path):
    return {"combined_score": score_source(Path(program_path).read_text())}


if __name__ == "__main__":
    print(score_source(sys.stdin.read()))
