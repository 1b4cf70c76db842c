"""Runs one peer, at the fastest settings found, in the peers' own environment.

Its arguments are the peer, the trials, and the model calls that it may have in flight.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from task import BASELINE

EVALUATOR = str(Path(__file__).with_name("evaluator.py"))
URL = os.environ["OPENAI_BASE_URL"]


def configured(package, at_once):
    Path("initial.py").write_text(BASELINE)
    model = {"name": "m", "api_base": URL, "api_key": "none"}
    return package.Config.from_dict(
        {
            "checkpoint_interval": 100,
            "log_level": "WARNING",
            "llm": {"api_base": URL, "api_key": "none", "models": [model]},
            "evaluator": {"cascade_evaluation": False, "parallel_evaluations": at_once},
        }
    )


def openevolve(trials, at_once):
    from openevolve import config, run_evolution

    settings = configured(config, at_once)
    settings.diff_based_evolution = False
    run_evolution("initial.py", EVALUATOR, settings, trials, "out", cleanup=False)


def skydiscover(trials, at_once):
    from skydiscover import config, run_discovery

    settings = configured(config, at_once)
    settings.diff_based_generation = False
    run_discovery("initial.py", EVALUATOR, settings, trials, "out", cleanup=False)


class Model:
    """GEPA's own client is litellm, which is slower than this."""

    def __init__(self, at_once):
        from openai import OpenAI

        self._client, self._threads = OpenAI(), ThreadPoolExecutor(at_once)

    def __call__(self, prompt):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return (
            self._client.chat.completions.create(model="m", messages=messages)
            .choices[0]
            .message.content
        )

    def batch_complete(self, prompts):
        return list(self._threads.map(self, prompts))


def gepa(trials, at_once, evaluate=None):
    from evaluator import score_source
    from gepa import optimize_anything as api
    from gepa.strategies.proposal_sampling import SameParentSampling

    batch = max(20, at_once)
    engine = api.EngineConfig(
        run_dir="out",
        max_candidate_proposals=-(-trials // batch),
        cache_evaluation=True,
        cache_evaluation_storage="memory",
        sampling_strategy=SameParentSampling(batch),
    )
    config = api.GEPAConfig(engine, api.ReflectionConfig(reflection_lm=Model(at_once)))
    api.optimize_anything(
        BASELINE,
        evaluator=lambda candidate: (evaluate or score_source)(candidate),
        objective="Fit the curve.",
        config=config,
    )


def gepa_with_a_process_per_trial(trials, at_once):
    def evaluate(source):
        return float(subprocess.check_output([sys.executable, EVALUATOR], input=source, text=True))

    gepa(trials, at_once, evaluate)


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]), int(sys.argv[3]))
