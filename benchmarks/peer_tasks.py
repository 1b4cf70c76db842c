"""OpenEvolve's and ShinkaEvolve's example tasks: their own baseline scores against goalrun's.

python peer_tasks.py OPENEVOLVE SHINKAEVOLVE PYTHON
The first two are checkouts of those projects. PYTHON has both installed, with SciPy and matplotlib.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import goalrun, scratch_campaign

MATHS = """circle_packing_rect heilbronn_triangle hexagon_packing/11 hexagon_packing/12 kissing_number
    heilbronn_convex/13 heilbronn_convex/14 minimizing_max_min_dist/2 minimizing_max_min_dist/3"""
OPENEVOLVE = """k_module_problem function_minimization claude_code_quickstart background_blur circle_packing
    circle_packing_with_artifacts signal_processing"""
SHINKA = "circle_packing game_2048 sine_approx_headless"
NEEDS_NO_WALL = "game_2048"  # its program returns an enum
RUNS = 5

OWN_OPENEVOLVE = """
import asyncio, glob
from openevolve.config import load_config
from openevolve.evaluator import Evaluator
from openevolve.utils.metrics_utils import get_fitness_score
config = load_config(sorted(glob.glob("config*.yaml"))[0])
scoring = Evaluator(config.evaluator, "evaluator.py").evaluate_program(open("initial_program.py").read())
print(get_fitness_score(asyncio.run(scoring), config.database.feature_dimensions))
"""


def own_score(task, python):
    def run(*words):
        return subprocess.run(
            [python, *words], cwd=task, capture_output=True, text=True, check=True
        )

    if (task / "evaluator.py").exists():
        return float(run("-c", OWN_OPENEVOLVE).stdout.split()[-1])
    with tempfile.TemporaryDirectory() as results:
        run("evaluate.py", "--program_path", "initial.py", "--results_dir", results)
        return json.loads(Path(results, "metrics.json").read_text())["combined_score"]


def compared(task, python):
    with scratch_campaign({"../nothing": ""}) as root:
        goalrun(root, "init", "--from", task, *["--no-wall"] * (task.name == NEEDS_NO_WALL))
        ours = [goalrun(root, "start")[0]["best"]["composite"]]
        theirs = [own_score(task, python)]
        if math.isclose(ours[0], theirs[0], rel_tol=1e-9):
            return True, f"{ours[0]:.10g} in both"
        ours = [goalrun(root, "score")[0]["composite"] for _ in range(RUNS)]
        theirs = [own_score(task, python) for _ in range(RUNS)]
    error = math.sqrt((statistics.variance(ours) + statistics.variance(theirs)) / RUNS)
    said = [f"{statistics.fmean(it):.4g} (sd {statistics.stdev(it):.2g})" for it in (ours, theirs)]
    agrees = abs(statistics.fmean(ours) - statistics.fmean(theirs)) <= 3 * error
    return agrees, f"{said[0]}, and their own {said[1]}"


def main(openevolve, shinka, python):
    examples = Path(openevolve, "examples").resolve()
    tasks = [examples / it for it in OPENEVOLVE.split()]
    tasks += [examples / "alphaevolve_math_problems" / it for it in MATHS.split()]
    tasks += [Path(shinka, "examples", it).resolve() for it in SHINKA.split()]
    agreed = []
    for task in tasks:
        agrees, words = compared(task, python)
        agreed += [task.name] * agrees
        print(
            f"{str(task).rpartition('examples/')[2]}: {words}{'' if agrees else ' DIFFERS'}",
            flush=True,
        )
    walled = sum(it != NEEDS_NO_WALL for it in agreed)
    print(f"{len(agreed)} of {len(tasks)} agree, {walled} of them walled")
    return len(agreed) < 12 or walled < 10


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    sys.exit("A target was missed." if main(*sys.argv[1:]) else 0)
