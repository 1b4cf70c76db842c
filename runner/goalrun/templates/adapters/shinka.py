"""Scores with a ShinkaEvolve evaluator. Its private metrics go nowhere.

evaluate_task.py PROGRAM [ARGUMENT…]
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path

from task_support import TASK, enter, fail, in_words, succeed


def main():
    program, results = enter(), Path(tempfile.mkdtemp())
    script = str(TASK / "evaluate.py")
    sys.argv = [script, "--program_path", program, "--results_dir", str(results), *sys.argv[2:]]
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as request:
        if request.code:
            fail("the evaluator exited with an error")
    except Exception as error:
        fail(f"the evaluator raised {type(error).__name__}: {error}")
    if not (results / "correct.json").exists():
        fail("the evaluator wrote no correct.json")
    verdict = json.loads((results / "correct.json").read_text())
    if verdict.get("correct") is not True:
        fail(f"the evaluator finds it incorrect: {verdict.get('error')}")
    metrics = json.loads((results / "metrics.json").read_text())
    said = [in_words(metrics.get("public") or {}), str(metrics.get("text_feedback") or "")]
    succeed(metrics.get("combined_score"), "\n".join(filter(None, said)))


if __name__ == "__main__":
    main()
