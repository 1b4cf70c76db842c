"""`goalrun doctor`: each thing that a campaign may need, tried for real, with its fix."""

import contextlib
import os
import shutil
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from goalrun.cli.opening import flags_of
from goalrun.cli.output import Result
from goalrun.errors import EnvironmentFaultError, GoalrunError
from goalrun.goal.load import load_goal
from goalrun.goal.model import Goal
from goalrun.sandbox import gpus
from goalrun.sandbox.choose import Needs, check_confinement, open_engine
from goalrun.sandbox.stage import Stage
from goalrun.settings import Model, Settings, load_settings
from goalrun.storage.vault import Vault
from goalrun.text import one_line


def doctor(arguments: Namespace) -> Result:
    root = arguments.root.resolve()
    settings = load_settings(root, flags_of(arguments))
    is_campaign = (root / "goal.md").is_file()
    goal = load_goal(root) if is_campaign else Goal()
    vault = Vault(root if is_campaign else root / "campaign")  # a home folder holds the vault
    vault.prepare()
    checks: dict[str, Callable[[], str]] = {
        "docker": partial(_docker, vault, goal),
        "bubblewrap": partial(_bubblewrap, vault),
        "gpu": partial(_gpus, settings, goal),
        "model": partial(_model, settings, goal),
    }
    is_away = settings.target.kind != "here"
    if is_away:
        checks[settings.target.kind] = partial(_placement, root, settings)
    is_sandboxed_here = settings.target.kind in ("here", "slurm") and not settings.image_archive
    found = {name: _outcome(check) for name, check in checks.items()}
    wanted = settings.sandbox or ("docker" if goal.image or goal.dockerfile else None)
    needed = {
        "docker": is_sandboxed_here
        and (wanted == "docker" or not (wanted or found["bubblewrap"][0])),
        "bubblewrap": is_sandboxed_here
        and (wanted == "bubblewrap" or not (wanted or found["docker"][0])),
        settings.target.kind: True,
        "gpu": bool(goal.limits.gpus) and not is_away,
        "model": bool(settings.models or goal.model.roles),
    }
    rows = [
        {"check": name, "ok": works, "needed": needed[name], "detail": detail}
        for name, (works, detail) in found.items()
    ]
    ok = all(works or not needed[name] for name, (works, _) in found.items())
    lines = [
        f"{name:11}{'ok' if works else 'FAILED' if needed[name] else 'not needed':12}{detail}"
        for name, (works, detail) in found.items()
    ]
    return Result(
        {"ok": ok, "checks": rows}, "\n".join(lines), 0 if ok else EnvironmentFaultError.exit_code
    )


def _outcome(check: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, check()
    except (GoalrunError, OSError) as error:
        return False, one_line(str(error), 600)


def _docker(vault: Vault, goal: Goal) -> str:
    from goalrun.sandbox import docker, images

    api, image = docker.connect(), goal.image or images.default_tag(bool(goal.limits.gpus))
    with docker.engine_faults():
        engine = f"Engine {api.version()['Version']}"
    if goal.dockerfile or not images.exists(api, image):
        return f"{engine} answers. No job was tried: the first cycle builds or pulls the image."
    return f"{engine}. {_try_a_job('docker', Needs(image), vault)}"


def _bubblewrap(vault: Vault) -> str:
    if not shutil.which("bwrap"):
        raise EnvironmentFaultError(
            "It is not installed. On Linux, install the package bubblewrap."
        )
    return _try_a_job("bubblewrap", Needs(), vault)


def _try_a_job(name: str, needs: Needs, vault: Vault) -> str:
    with contextlib.ExitStack() as held:
        stage = held.enter_context(contextlib.closing(Stage(vault.path / "stages")))
        check_confinement(
            held.enter_context(contextlib.closing(open_engine(name, needs, stage, {})))
        )
    return "A job ran with no root, no route out and a read-only file system."


def _placement(root: Path, settings: Settings) -> str:
    from goalrun.campaign import Campaign
    from goalrun.controller import open_lab

    campaign = Campaign(root, settings=settings)
    with open_lab(campaign, campaign.freezer.current()):
        if settings.target.kind == "slurm":
            return "The scheduler would take this campaign's jobs. Each node is tried by its first."
        return "A job ran there on the campaign's software, with no root and no route out."


def _gpus(settings: Settings, goal: Goal) -> str:
    try:
        cards = gpus.candidates(gpus.Wanted(goal.limits.gpus or 1, settings.gpu_names))
    except EnvironmentFaultError:
        if goal.limits.gpus:
            raise
        raise EnvironmentFaultError(
            "nvidia-smi finds none. For GPU jobs, install NVIDIA's driver."
        ) from None
    return "; ".join(
        f"{it.index}: {it.model}, driver {it.driver}, {'busy' if it.is_busy else 'free'}"
        for it in cards
    )


def _model(settings: Settings, goal: Goal) -> str:
    """It asks only for the list of models, which costs nothing."""
    from goalrun.endpoint import endpoint_of
    from goalrun.relay.upstream import models_at

    prefix = goal.model.prefix
    scoring = goal.model.name or settings.scoring_model or os.environ.get(f"{prefix}_MODEL")
    named = [(it.name, None) for it in settings.models] + ([(scoring, prefix)] if scoring else [])
    if not named:
        raise EnvironmentFaultError("None is named, so nothing was sent. Name one with --model.")
    lines = []
    for name, own in dict.fromkeys(named):
        listed = models_at(endpoint_of(settings, Model(name), own))
        # Local servers take any name, and list the file that they serve.
        is_listed = "lists" if name in listed else f"has {len(listed)} models and does not list"
        lines.append(f"The server answers, and {is_listed} {name}.")
    return " ".join(lines)
