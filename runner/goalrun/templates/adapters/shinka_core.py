"""What ShinkaEvolve evaluators import. Every run is made, one after another."""

import importlib.util
import json
import statistics
import time
from pathlib import Path


def run_shinka_eval(
    program_path,
    results_dir,
    experiment_fn_name,
    num_runs,
    get_experiment_kwargs=None,
    aggregate_metrics_fn=None,
    validate_fn=None,
    *_unused,
    **_also_unused,
):
    try:
        spec = importlib.util.spec_from_file_location("program", program_path)
        spec.loader.exec_module(program := importlib.util.module_from_spec(spec))
        results, seconds = [], []
        for run in range(num_runs):
            named = get_experiment_kwargs(run) if get_experiment_kwargs else {"seed": run + 1}
            began = time.perf_counter()
            results.append(getattr(program, experiment_fn_name)(**named))
            seconds.append(time.perf_counter() - began)
        verdicts = map(validate_fn, results) if validate_fn else ()
        errors = [f"Validation failed: {message}" for is_valid, message in verdicts if not is_valid]
        metrics = aggregate_metrics_fn(results) if aggregate_metrics_fn else {}
        metrics.pop("extra_data", None)
        metrics["execution_time_mean"] = statistics.fmean(seconds or [0])
        metrics["execution_time_std"] = statistics.pstdev(seconds or [0])
        if validate_fn:
            metrics["num_valid_runs"] = num_runs - len(errors)
            metrics["num_invalid_runs"] = len(errors)
            metrics["all_validation_errors"] = errors
    except Exception as error:
        metrics, errors = {"combined_score": 0.0}, [f"{type(error).__name__}: {error}"]
    first_error = next(iter(errors), None)
    Path(results_dir).mkdir(parents=True, exist_ok=True)
    for name, content in (
        ("metrics", metrics),
        ("correct", {"correct": not errors, "error": first_error}),
    ):
        Path(results_dir, f"{name}.json").write_text(json.dumps(content, default=_plain))
    return metrics, not errors, first_error


def _plain(value):
    return value.tolist() if hasattr(value, "tolist") else str(value)
