"""A Docker image as a plain folder, so that bubblewrap can run it with no engine and no root."""

import hashlib
import logging
import os
import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec

from goalrun.errors import UsageError
from goalrun.storage import vault as vaults
from goalrun.storage.trees import create_readable

log = logging.getLogger(__name__)

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class _Contents(msgspec.Struct, rename="pascal"):
    config: str
    layers: list[str]


class _Process(msgspec.Struct, rename="pascal"):
    env: list[str] | None = None


class _Layers(msgspec.Struct):
    diff_ids: list[str]


class _Config(msgspec.Struct):
    rootfs: _Layers
    config: _Process = msgspec.field(default_factory=_Process)


class _Label(msgspec.Struct):
    variables: dict[str, str]
    signature: str


@dataclass(frozen=True)
class Unpacked:
    id: str
    root: Path
    variables: dict[str, str]


def is_image_id(image: str | None) -> bool:
    """As opposed to the versions of a machine's own Python."""
    return bool(image and image.startswith("sha256:"))


def find(images: Path, image: str) -> Unpacked | None:
    """None if it is not there, or anything in it has been written to since."""
    folder = images / image.removeprefix("sha256:")
    label = vaults.load(folder / "label.json", _Label)
    if not label or label.signature != _signature(folder / "root"):
        return None
    return Unpacked(image, folder / "root", label.variables)


def unpack(archive: Path, images: Path, image: str | None = None) -> Unpacked:
    """`archive` is from `docker save`. `image` is its ID, where an engine has just given that."""
    try:
        with tarfile.open(archive) as saved:
            listed = _member(saved, "manifest.json").read()
            (contents,) = msgspec.json.decode(listed, type=list[_Contents])
            described = _member(saved, contents.config).read()
            image = image or f"sha256:{hashlib.sha256(described).hexdigest()}"
            if not (found := find(images, image)):
                folder = images / image.removeprefix("sha256:")
                _unpack(saved, contents, msgspec.json.decode(described, type=_Config), folder)
                found = find(images, image)
    except (tarfile.TarError, KeyError, ValueError, EOFError, FileNotFoundError) as error:
        raise UsageError(
            f"{archive} is not one whole image ({error}). Make it with `docker save IMAGE -o FILE`."
        ) from None
    assert found
    return found


def _member(saved: tarfile.TarFile, name: str) -> IO[bytes]:
    if not (file := saved.extractfile(name)):
        raise KeyError(name)
    return file


def _unpack(saved: tarfile.TarFile, contents: _Contents, config: _Config, folder: Path) -> None:
    log.info("Unpacking the image (once)")
    shutil.rmtree(folder, ignore_errors=True)
    with vaults.drafting(folder) as draft:
        root = _Root(draft / "root")
        for name, expected in zip(contents.layers, config.rootfs.diff_ids, strict=True):
            checksum = hashlib.file_digest(_member(saved, name), "sha256").hexdigest()  # type: ignore[call-overload]
            # A compressed layer goes by its own checksum.
            if checksum not in (expected.removeprefix("sha256:"), PurePosixPath(name).name):
                raise ValueError("a layer is damaged")
            with tarfile.open(fileobj=_member(saved, name)) as layer:
                root.apply(layer)
        create_readable(root.cleared(PurePosixPath("etc/hosts"))).close()  # to be mounted over
        variables = dict(it.partition("=")[::2] for it in config.config.env or ())
        label = _Label({"PATH": _USUAL_PATH} | variables, _signature(root.path))
        vaults.save(draft / "label.json", label)


class _Root:
    """Never follows a link, since an image's links point into the machine that unpacks it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._folders = {PurePosixPath()}  # known to be real
        path.mkdir()

    def apply(self, layer: tarfile.TarFile) -> None:
        members = [(it, path) for it in layer if (path := _relative(it.name)).parts]
        for _, path in members:  # deletions first: they concern only the layers below
            if path.name == _OPAQUE:
                self.cleared(path.parent)
            elif path.name.startswith(_WHITEOUT):
                self.cleared(path.with_name(path.name.removeprefix(_WHITEOUT)))
        for member, path in members:
            if member.isdir():
                self._folder(path)
            elif member.issym():
                self.cleared(path).symlink_to(member.linkname)
            elif member.islnk():
                first = _relative(member.linkname)
                source = self._folder(first.parent) / first.name
                os.link(source, self.cleared(path), follow_symlinks=False)
            elif member.isreg() and not path.name.startswith(_WHITEOUT):
                with create_readable(self.cleared(path), member.mode & 0o755 | 0o400) as copy:
                    shutil.copyfileobj(layer.extractfile(member), copy)  # type: ignore[arg-type]
                os.utime(self.path / path, (member.mtime, member.mtime))  # or bytecode is stale

    def cleared(self, path: PurePosixPath) -> Path:
        if path.name in ("", ".."):
            raise ValueError("a layer names a path outside the image")
        target = self._folder(path.parent) / path.name
        if path in self._folders:
            shutil.rmtree(target)
            self._folders = {it for it in self._folders if not it.is_relative_to(path)}
        else:
            target.unlink(missing_ok=True)
        return target

    def _folder(self, path: PurePosixPath) -> Path:
        if path not in self._folders:
            self.cleared(path).mkdir()
            (self.path / path).chmod(0o755)
            self._folders.add(path)
        return self.path / path


def _relative(name: str) -> PurePosixPath:
    return PurePosixPath(name.lstrip("/"))


def _signature(root: Path) -> str:
    """It changes with any write, even one that is later undone."""

    def entries(folder: str) -> Iterator[tuple[str, int, int]]:
        for entry in sorted(os.scandir(folder), key=lambda it: it.name):
            facts = entry.stat(follow_symlinks=False)
            yield entry.name, facts.st_size, facts.st_ctime_ns
            if entry.is_dir(follow_symlinks=False):
                yield from entries(entry.path)

    return hashlib.sha256(ascii(list(entries(str(root)))).encode()).hexdigest()
