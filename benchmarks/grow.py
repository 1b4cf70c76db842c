"""`goalrun`, made quick enough to grow a long history of the small task. Nothing is timed through it.

The scorer runs in this process in place of the sandboxes, the model's reply is made here in place of
a call, and nothing is flushed to disk. The loop, gates, search, journal and store are the real ones.
"""

import os
import types
import warnings

import msgspec
from goalrun.cli.main import main
from goalrun.proposers.model_client import Completion, ModelClient
from goalrun.scoring.measurement import Failure, Measurement
from goalrun.scoring.score_line import Score
from goalrun.scoring.wall import Wall
from small_task import SCORER, reply


def loaded(source):
    module = types.ModuleType("loaded")
    exec(source, vars(module))
    return module


def measure(_, task):
    try:
        solution = loaded(task.solution.texts["solution/main.py"])
        return Measurement(msgspec.convert(scorer.score(solution), Score), 0.001)
    except (ArithmeticError, TypeError, ValueError) as error:
        return Measurement(Failure(repr(error)), 0.001)


def complete(*_):
    usage = {"prompt_tokens": 100, "completion_tokens": 20}
    answer = {"choices": [{"message": {"content": reply()}}], "usage": usage}
    return msgspec.convert(answer, Completion)


scorer = loaded(SCORER)
warnings.simplefilter("ignore")
Wall.measure, ModelClient.complete, os.fsync = measure, complete, lambda _: None
main()
