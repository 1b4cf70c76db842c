"""Choices that do not change what a score means: flags, then the environment, then goalrun.yaml."""

import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from goalrun.errors import UsageError
from goalrun.placement.target import Target, target_of
from goalrun.text import read_document

_VARIABLES = {
    "sandbox": "GOALRUN_SANDBOX",
    "on": "GOALRUN_ON",
    "mlflow": "GOALRUN_MLFLOW",
    "tracking_uri": "MLFLOW_TRACKING_URI",
    "base_url": "OPENAI_BASE_URL",
}


class Model(msgspec.Struct, frozen=True):
    name: str
    weight: float = 1  # its share of the proposals
    temperature: float | None = None
    input_price: float | None = None
    output_price: float | None = None


class SlurmSettings(msgspec.Struct, frozen=True):
    partition: str | None = None
    account: str | int | None = None
    gpu: str | int | None = None  # a type
    time: str | int | None = None
    options: tuple[str, ...] = ()


class Settings(msgspec.Struct, frozen=True):
    sandbox: str | None = None
    on: str = "here"
    slurm: SlurmSettings = SlurmSettings()
    image_archive: str | None = None
    workers: int | None = None
    seed: int = 0
    batch: int | None = None
    mlflow: bool = True
    tracking_uri: str | None = None
    model: str | tuple[str | Model, ...] = ()
    reflector: str | None = None
    in_flight: int | None = None
    black_box: bool = False
    base_url: str | None = None
    temperature: float | None = None
    reply_tokens: int = 16384
    reply_seconds: float = 600
    outage_seconds: float | None = None
    input_price: float | None = None
    output_price: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    tuning: bool = True
    search: str = "adaptive"
    memory: str | None = None
    agent: str | None = None
    agent_packages: tuple[str, ...] = ()
    agent_image: str | None = None
    agent_seconds: float = 1800
    agent_scores: int | None = None
    scoring_model: str | None = None
    gpus: str | int | tuple[str | int, ...] = ()
    share_gpus: bool = False
    keep_checkpoints: int = 3
    wait_seconds: float = 300
    confirm: bool = False
    branch: str | None = None
    unattended: bool = False  # set by the commands that run all night

    @property
    def target(self) -> Target:
        return target_of(self.on)

    @property
    def patience(self) -> float:
        """How long an outage of a model, a host or a scheduler is waited out."""
        usual = 900 if self.unattended else 20
        return usual if self.outage_seconds is None else self.outage_seconds

    @property
    def gpu_names(self) -> tuple[str, ...]:
        given = self.gpus if isinstance(self.gpus, tuple) else [self.gpus]
        return tuple(name for it in given for name in str(it).replace(",", " ").split())

    @property
    def models(self) -> list[Model]:
        named = [self.model] if isinstance(self.model, str) else self.model
        return [self._completed(it) for it in named if it]

    @property
    def reflecting_model(self) -> Model:
        return self.model_named(self.reflector or self.models[0].name)

    def model_named(self, name: str) -> Model:
        return next((it for it in self.models if it.name == name), None) or self._completed(name)

    @property
    def memory_kind(self) -> str:
        return self.memory or ("reflections" if self.models and not self.agent else "recent")

    def _completed(self, model: str | Model) -> Model:
        model = Model(model) if isinstance(model, str) else model
        unset = [
            it
            for it in ("temperature", "input_price", "output_price")
            if getattr(model, it) is None
        ]
        return msgspec.structs.replace(model, **{it: getattr(self, it) for it in unset})


def load_settings(root: Path, flags: Mapping[str, object]) -> Settings:
    values: dict[str, object] = {}
    if (path := root / "goalrun.yaml").is_file():
        from goalrun.yaml_settings import read_settings

        found = read_settings(read_document(path, 2**16), "settings.json", path.name)
        values |= {setting.name: setting.value for setting in found}
        values["slurm"] = {it.name[6:]: it.value for it in found if it.name.startswith("slurm.")}
    values |= {name: os.environ[var] for name, var in _VARIABLES.items() if os.environ.get(var)}
    values |= {name: value for name, value in flags.items() if value is not None}
    if str(values.get("mlflow", True)).lower() not in ("0", "1", "false", "true"):
        raise UsageError(f"GOALRUN_MLFLOW is {values['mlflow']!r}. Use true or false.")
    settings = msgspec.convert(values, Settings, strict=False)
    if settings.sandbox not in (None, "docker", "bubblewrap"):
        raise UsageError(f"GOALRUN_SANDBOX is {settings.sandbox!r}. Use docker or bubblewrap.")
    if abs(settings.seed) >= 2**63:
        raise UsageError(f"The seed {settings.seed} is too large. Use one of up to 18 digits.")
    target_of(settings.on)
    return settings
