"""Which engine a campaign runs on."""

import logging
from dataclasses import dataclass
from pathlib import Path

from goalrun.errors import EnvironmentFaultError, UsageError, VoidError
from goalrun.sandbox.base import Engine
from goalrun.sandbox.stage import Stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Needs:
    """What a campaign asks of its engine."""

    image: str | None = None
    dockerfile: Path | None = None
    gpu: bool = False
    withheld_from_image: tuple[Path, ...] = ()
    private: tuple[Path, ...] = ()


def open_engine(name: str | None, needs: Needs, stage: Stage, frozen: dict[str, str]) -> Engine:
    """`frozen` holds the image that this epoch has already used on each engine."""
    own_image = bool(needs.image or needs.dockerfile)
    if name == "bubblewrap" and own_image:
        raise UsageError(
            "goal.md names an image, and bubblewrap can only use this machine's own programs. "
            "Use --sandbox docker, or remove `image` and `dockerfile`."
        )
    if name != "bubblewrap":
        try:
            return _docker(needs, stage, frozen.get("docker"))
        except EnvironmentFaultError as error:
            if name or own_image:
                raise
            log.info("Not using Docker. %s", error)
    from goalrun.sandbox.bubblewrap import Bubblewrap

    engine = Bubblewrap(stage, needs.private)
    _check_unchanged(engine.image, frozen.get("bubblewrap"))
    return engine


def _docker(needs: Needs, stage: Stage, frozen_image: str | None) -> Engine:
    from goalrun.sandbox import docker, images

    api = docker.connect()
    if frozen_image and images.exists(api, frozen_image):
        image = frozen_image  # by ID: its tag may since have moved
    elif needs.image:
        image = images.named(api, needs.image)
    elif needs.dockerfile:
        image = images.from_dockerfile(api, needs.dockerfile, needs.withheld_from_image)
    else:
        image = images.default(api, needs.gpu)
    engine = docker.Docker(api, stage, image)
    _check_unchanged(engine.image, frozen_image)
    return engine


def _check_unchanged(image: str, frozen_image: str | None) -> None:
    if frozen_image and image != frozen_image:
        raise VoidError(
            f"The score is void: this epoch ran on {frozen_image}, and only {image} is here now. "
            "Put the first back, or declare the change with `goalrun epoch --reason TEXT`."
        )
