"""What carries over from an OpenEvolve or ShinkaEvolve configuration, and what does not."""

import ast
import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from goalrun.errors import UsageError
from goalrun.goal.model import LONG_SECONDS
from goalrun.python_source import nodes_of, parsed
from goalrun.text import read_document
from goalrun.yaml_settings import read_foreign

_MAX_BYTES = 2**20
_SHINKA_ALIASES = {"evo_config": "evo", "db_config": "db", "job_config": "job"}
_OF_A_MODEL = ("name", "weight", "temperature")
_IN_LAUNCHER = ("task_sys_msg", "llm_models", "llm_kwargs", "num_generations", "max_api_costs")


@dataclass
class Carried:
    statement: str = ""
    iterations: int | None = None
    seconds: float = 300
    thresholds: list[float] | None = None  # None without a cascade
    arguments: list[str] = field(default_factory=list)  # for the adapter
    settings: dict[str, Any] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Config:
    """Remembers what was not taken."""

    def __init__(self, values: dict[str, Any], name: str) -> None:
        self.values, self._name = dict(_flat(values, "")), name

    def take(self, key: str, kind: Any, usual: Any = None) -> Any:
        if (value := self.values.pop(key, None)) is None:
            return usual
        if not isinstance(value, kind) or (isinstance(value, float) and not math.isfinite(value)):
            raise UsageError(f"{self._name}: `{key}` has a value of the wrong kind. Mend it.")
        return value

    def numbers(self, key: str, usual: list[float]) -> list[float]:
        found = self.take(key, (list, int, float), usual)
        if not all(
            isinstance(it, int | float) for it in (found if isinstance(found, list) else [found])
        ):
            raise UsageError(f"{self._name}: `{key}` must be a list of numbers. Mend it.")
        return found if isinstance(found, list) else [found]


def _flat(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + _SHINKA_ALIASES.get(str(key), str(key))
        if isinstance(value, dict) and prefix.count(".") < 3:
            yield from _flat(value, f"{name}.")
        else:
            yield name, value


def _read(task: Path, chosen: Path | None, carried: Carried, pattern: str) -> _Config:
    found = sorted(
        task.glob(pattern), key=lambda it: (it.stem != "config", "small" not in it.stem, it.name)
    )
    if not (path := chosen or next(iter(found), None)):
        return _Config({}, "")
    if not path.is_file():
        raise UsageError(f"{path} does not exist. Correct --config.")
    if not chosen and found[1:]:
        carried.notes.append(f"Settings are from {path.name}. --config chooses another.")
    return _Config(read_foreign(read_document(path, _MAX_BYTES), path.name), path.name)


def openevolve_settings(task: Path, chosen: Path | None) -> Carried:
    carried = Carried()
    config = _read(task, chosen, carried, "config*.y*ml")
    carried.statement = config.take("prompt.system_message", str, "")
    carried.iterations = config.take("max_iterations", int)
    thresholds = config.numbers("evaluator.cascade_thresholds", [0.5, 0.75, 0.9])
    carried.thresholds = (
        thresholds if config.take("evaluator.cascade_evaluation", bool, True) else None
    )
    # They are left out of the mean that stands for a missing combined_score.
    dimensions = config.values.get("database.feature_dimensions")
    carried.arguments = list(map(str, dimensions)) if isinstance(dimensions, list) else []
    models = [
        it for it in config.take("llm.models", list, []) if isinstance(it, dict) and it.get("name")
    ]
    for rank in ("primary", "secondary"):
        name, weight = (
            config.take(f"llm.{rank}_model", str),
            config.take(f"llm.{rank}_model_weight", (int, float), 1),
        )
        models += [{"name": name, "weight": weight}] if name else []
    carried.left += sorted(
        {f"llm.models.{key}" for it in models for key in it}
        - {f"llm.models.{it}" for it in _OF_A_MODEL}
    )
    settings = {
        "model": [
            {key: it[key] for key in _OF_A_MODEL if it.get(key) is not None}
            for it in models
            if it.get("weight") != 0
        ],
        "base_url": config.take("llm.api_base", str),
        "temperature": config.take("llm.temperature", (int, float)),
        "reply_tokens": config.take("llm.max_tokens", int),
        "reply_seconds": config.take("llm.timeout", (int, float)),
        "seed": config.take("random_seed", int),
        "workers": config.take("evaluator.parallel_evaluations", int),
    }
    return _finished(carried, config, settings, config.take("evaluator.timeout", (int, float), 300))


def shinka_settings(task: Path, chosen: Path | None) -> Carried:
    carried = Carried()
    config = _read(task, chosen, carried, "*.y*ml")
    config.values = dict(_flat({"evo": _from_launcher(task / "run_evo.py")}, "")) | config.values
    carried.statement = config.take("evo.task_sys_msg", str, "")
    carried.iterations = config.take("evo.num_generations", int)
    for key in [it for it in config.values if it.startswith("job.extra_cmd_args.")]:
        carried.arguments += [f"--{key.rpartition('.')[2]}", str(config.values.pop(key))]
    variants = [{"temperature": it} for it in config.numbers("evo.llm_kwargs.temperatures", [])]
    settings = {
        "model": [
            {"name": str(name), **it}
            for name in config.take("evo.llm_models", list, [])
            for it in variants or [{}]
        ],
        "reply_tokens": config.take("evo.llm_kwargs.max_tokens", int),
        "max_cost": config.take("evo.max_api_costs", (int, float)),
        "workers": config.take("max_evaluation_jobs", int),
    }
    return _finished(
        carried, config, settings, _seconds(config.take("job.time", (str, int), LONG_SECONDS))
    )


def _seconds(limit: str | int) -> float:
    """YAML reads an unquoted 1:30:00 as a number of seconds already."""
    try:
        return sum(float(it) * 60**place for place, it in enumerate(str(limit).split(":")[::-1]))
    except ValueError:
        raise UsageError(f"`job.time` is {limit!r}. Write it as hh:mm:ss.") from None


def _finished(
    carried: Carried, config: _Config, settings: dict[str, Any], seconds: float
) -> Carried:
    carried.settings = {name: it for name, it in settings.items() if it is not None and it != []}
    carried.seconds = min(seconds, LONG_SECONDS)
    if seconds > LONG_SECONDS:
        carried.notes.append(
            f"The time limit of {seconds:g} s is cut to {LONG_SECONDS}. A longer one needs a `dry_run`."
        )
    carried.left += [name for name, it in config.values.items() if it is not None]
    return carried


def _from_launcher(path: Path) -> dict[str, Any]:
    """Many tasks keep their statement and models in Python. Only literal values are read."""
    if not path.is_file() or not (tree := parsed(read_document(path, _MAX_BYTES))):
        return {}
    nodes, found = nodes_of(tree), {}
    assigned = {ast.unparse(it.targets[0]): it.value for it in nodes if isinstance(it, ast.Assign)}
    named = {name.lower().rpartition("search_")[2]: it for name, it in assigned.items()}
    named |= {it.arg: it.value for it in nodes if isinstance(it, ast.keyword) and it.arg}
    for key in _IN_LAUNCHER:
        value = named.get(key)
        value = assigned.get(value.id) if isinstance(value, ast.Name) else value
        with contextlib.suppress(ValueError, TypeError):
            if isinstance(value, ast.Call) and ast.unparse(value.func) == "dict":
                found[key] = {it.arg: ast.literal_eval(it.value) for it in value.keywords}
            elif value:
                found[key] = ast.literal_eval(value)
    return found
