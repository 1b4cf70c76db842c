"""What a sandbox mounts, named by its content so that any machine can fetch it or check it."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

import msgspec

from goalrun.errors import VoidError
from goalrun.scoring.rig import Rig
from goalrun.storage.trees import Checksums, Manifest, digest_of

# A secret is kept only while it is in use. A dataset is used where it lies, if a node has it.
Kind = Literal["public", "secret", "dataset", "packages"]


class Parcel(msgspec.Struct, frozen=True):
    path: Path
    digest: str  # of its manifest
    kind: Kind
    is_file: bool = False

    def files(self, checksums: Checksums) -> Manifest:
        return checksums.of_file(self.path) if self.is_file else checksums.of_tree(self.path)

    def is_intact(self, checksums: Checksums) -> bool:
        return self.path.exists() and digest_of(self.files(checksums)) == self.digest


def parcel_of(path: Path, kind: Kind, checksums: Checksums) -> Parcel:
    unnamed = Parcel(path, "", kind, path.is_file())
    return msgspec.structs.replace(unnamed, digest=digest_of(unnamed.files(checksums)))


def parcels_of(rig: Rig, checksums: Checksums) -> tuple[Parcel, ...]:
    views = rig.views
    # Each frozen copy is named by the digest that it must have.
    others = {name: it.parents[len(Path(name).parts) - 1] for name, it in views.others.items()}
    public = {views.public_harness, *(others[it] for it in rig.goal.shared if it in others)}
    public |= {views.public_inputs} if views.is_dev else set()
    frozen = {views.harness, views.public_inputs, views.inputs, views.answers, *others.values()}
    return (
        *(Parcel(it, it.name, "public") for it in sorted(public)),
        *(parcel_of(it, "dataset", checksums) for it in rig.datasets.values()),
        *(parcel_of(it, "packages", checksums) for it in rig.packages.values()),
        *(Parcel(it, it.name, "secret") for it in sorted(frozen - public)),
    )


def verify(parcels: Iterable[Parcel], checksums: Checksums, where: str) -> None:
    for parcel in parcels:
        if not parcel.is_intact(checksums):
            raise VoidError(
                f"The score is void: {parcel.path} on {where} is not what was frozen. Run this "
                "again, which makes a new copy."
            )


def relocated(path: Path, sent: Collection[Parcel], arrived: Collection[Parcel]) -> Path:
    pairs = [(it.path, copy.path) for it, copy in zip(sent, arrived, strict=True)]
    source, copy = next(it for it in pairs if path.is_relative_to(it[0]))
    return copy / path.relative_to(source)
