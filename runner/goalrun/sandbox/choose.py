"""Which engine a campaign runs on."""

import contextlib
import logging
from dataclasses import dataclass
from pathlib import Path

from goalrun.errors import EnvironmentFaultError, UsageError, VoidError
from goalrun.sandbox import unpacked
from goalrun.sandbox.base import Engine, Job, Layout, Limits
from goalrun.sandbox.stage import Stage

log = logging.getLogger(__name__)

_CONFINED = 'test "$(id -u)" != 0 && ! touch /probe && test "$(wc -l < /proc/net/route)" -le 1'


@dataclass(frozen=True)
class Needs:
    """What a campaign asks of its engine."""

    image: str | None = None
    dockerfile: Path | None = None
    gpu: bool = False
    withheld_from_image: tuple[Path, ...] = ()
    private: tuple[Path, ...] = ()
    archive: Path | None = None  # the image, for a machine with no Docker
    unpacked: Path | None = None  # the folder for unpacked images


def open_engine(name: str | None, needs: Needs, stage: Stage, frozen: dict[str, str]) -> Engine:
    """`frozen` holds the image that this epoch has already used on each engine."""
    frozen_image = frozen.get(name or "bubblewrap")
    if needs.archive or (name == "bubblewrap" and unpacked.is_image_id(frozen_image)):
        return _on_unpacked_image(needs, stage, frozen_image)
    own_image = bool(needs.image or needs.dockerfile)
    if name == "bubblewrap" and own_image:
        raise UsageError(
            "goal.md names an image, and bubblewrap can only use this machine's own programs. "
            "Use --sandbox docker, or set `image_archive` in goalrun.yaml, or remove `image` and "
            "`dockerfile`."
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


def check_confinement(engine: Engine) -> None:
    with contextlib.closing(engine.start(Layout({}, Limits()))) as box:
        box.wait_until_ready()
        box.begin(Job("command", _CONFINED, 30))
        if not box.finish().ok:
            raise EnvironmentFaultError(f"A job was not confined by {engine.name} as it should be.")


def _on_unpacked_image(needs: Needs, stage: Stage, frozen_image: str | None) -> Engine:
    from goalrun.sandbox.bubblewrap import Bubblewrap

    assert needs.unpacked
    image: unpacked.Unpacked | None
    if needs.archive:
        image = unpacked.unpack(needs.archive, needs.unpacked)
    elif not (image := unpacked.find(needs.unpacked, str(frozen_image))):
        raise EnvironmentFaultError(
            f"The image {frozen_image} is missing from {needs.unpacked}, or has been changed there. "
            "Run this again, with Docker at hand or with `image_archive` set, to unpack it anew."
        )
    _check_unchanged(image.id, frozen_image)
    return Bubblewrap(stage, needs.private, image)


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
