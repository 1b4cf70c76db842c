"""Giving every node the same software: the epoch's, or else whatever the first node settles on."""

import contextlib
import logging
import threading
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from goalrun.errors import EnvironmentFaultError, UnfitNodeError, UsageError
from goalrun.placement import messages as said
from goalrun.placement.line import Line, Sources, sources_of
from goalrun.placement.parcels import Parcel
from goalrun.sandbox import unpacked
from goalrun.sandbox.choose import Needs, open_engine
from goalrun.sandbox.gpus import Wanted
from goalrun.sandbox.stage import Stage
from goalrun.storage.trees import Checksums, digest_of
from goalrun.text import show_size

log = logging.getLogger(__name__)


class Outfitter:
    def __init__(
        self, software: said.Software, needs: Needs, stage: Stage, gpus: Wanted, own_cores: int
    ) -> None:
        self.software = software
        self._needs, self._stage, self._gpus, self._own_cores = needs, stage, gpus, own_cores
        self._sources: Sources = {}
        self._settling = threading.RLock()
        if needs.archive:
            frozen = {software.sandbox or "bubblewrap": software.image} if software.image else {}
            self._adopt(software.sandbox, frozen)

    def __call__(self, line: Line) -> None:
        with self._settling:
            if not self.software.image:
                self._choose(line.facts.machine)
            if not self.software.image:
                self.software = self._open(line)
                return
        with line.turn:
            if self._open(line) is None:
                with self._settling:
                    archive, name = self._archive
                log.info(
                    "Sending the image to %s (%s, once)",
                    line.name,
                    show_size(archive.stat().st_size),
                )
                line.call(self._opening(name), said.Software, {name: archive})

    def _opening(self, archive: str | None = None) -> said.Open:
        return said.Open(self.software, self._gpus, self._own_cores, archive)

    def _open(self, line: Line) -> said.Software:
        found: said.Software = line.call(self._opening(), said.Software | None, self._sources)
        return found

    def _adopt(self, sandbox: str | None, frozen: dict[str, str]) -> None:
        with contextlib.closing(open_engine(sandbox, self._needs, self._stage, frozen)) as engine:
            self.software = said.Software(engine.name, engine.image)

    def _choose(self, machine: str) -> None:
        """An image that is made here lets the campaign come back here."""
        from goalrun.sandbox import docker, images

        needs = self._needs
        if self.software.sandbox != "bubblewrap":
            with contextlib.suppress(EnvironmentFaultError), docker.engine_faults():
                if docker.connect().info()["Architecture"] == machine:
                    self._adopt("docker", {})
                    return
        self.software = replace(self.software, named=needs.image)
        if needs.dockerfile:
            folder, files = (
                needs.dockerfile.parent,
                images.context_of(needs.dockerfile, needs.withheld_from_image),
            )
            context = Parcel(folder, digest_of(files), "public")
            self.software = replace(
                self.software, context=context, dockerfile=needs.dockerfile.name
            )
            self._sources = sources_of(folder, files)

    @cached_property
    def _archive(self) -> tuple[Path, str]:
        try:
            archive = self._needs.archive or saved_image(str(self.software.image), self._stage)
        except EnvironmentFaultError as error:
            raise UnfitNodeError(
                f"It lacks the campaign's image, which cannot be sent from here. {error}"
            ) from None
        return archive, Checksums().of_file(archive)[archive.name]


def saved_image(image: str, stage: Stage) -> Path:
    from goalrun.sandbox import images

    images.save(image, archive := stage.folder() / "image.tar")
    return archive


def software_for(
    sandbox: str | None, frozen: dict[str, str], needs: Needs, kind: str
) -> said.Software:
    image = frozen.get(sandbox or "")
    if kind == "ssh" and not needs.archive and not unpacked.is_image_id(image):
        if sandbox == "bubblewrap":
            raise UsageError(
                "On an SSH host a campaign runs in its image, and this one uses this machine's own "
                "Python. Use --sandbox docker, with `goalrun epoch --reason TEXT` if it has started."
            )
        sandbox = "docker"
    return said.Software(sandbox, image)
