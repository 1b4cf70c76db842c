"""Runs a task's own evaluator, unchanged, and turns its result into a score line."""

import json
import math
import numbers
import os
import sys
import tempfile
from pathlib import Path

HARNESS = Path(__file__).resolve().parent
TASK = HARNESS / "task"
NOTES = Path("/tmp/.goalrun")  # where the stand-ins record what the program did
_result_fd = os.dup(1)


def enter():
    """Returns the program's path, from a folder that is like the task's but can be written to."""
    program = os.path.abspath(sys.argv[1])
    os.dup2(2, 1)  # what the evaluator prints is its log
    os.chdir(tempfile.mkdtemp())
    for entry in TASK.iterdir():
        os.symlink(entry, entry.name)
    sys.path[:0] = paths = [str(TASK), str(HARNESS / "shims")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    return program


def is_number(value):
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def in_words(values):
    texts = {
        name: it.decode(errors="replace") if isinstance(it, bytes) else it
        for name, it in values.items()
    }
    return "\n".join(
        f"{name}: {f'{it:.6g}' if is_number(it) else it}" for name, it in texts.items()
    )


def fail(reason):
    raised = (NOTES / "raised").read_text(errors="replace") if (NOTES / "raised").exists() else ""
    _finish({"failure": f"{reason}\n{raised}".strip()})


def succeed(score, feedback):
    if not is_number(score) or not math.isfinite(score):
        fail("the evaluator gave no finite score")
    _finish({"composite": float(score), "feedback": feedback})


def _finish(line):
    os.write(_result_fd, json.dumps(line).encode() + b"\n")
    sys.stdout.flush()
    os._exit(0)  # an evaluator may have left a thread waiting on a call that it gave up on
