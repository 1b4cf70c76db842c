"""What is particular to bubblewrap: this machine's Python, and images unpacked without Docker."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.sandbox import packages, unpacked
from goalrun.sandbox.choose import Needs, open_engine
from goalrun.sandbox.stage import Stage
from support.needs import need
from test_sandboxes import Box


def test_a_campaign_inside_the_machines_python_is_hidden_from_bubblewrap(tmp_path):
    need(shutil.which("bwrap"), "bubblewrap")
    with tempfile.TemporaryDirectory(dir=f"{sys.prefix}/lib") as campaign:
        os.chmod(campaign, 0o755)
        (answers := Path(campaign, "answers")).touch()
        look = (
            f"import os, sys; print(os.path.exists(sys.prefix + '{answers}'[{len(sys.prefix)}:]))"
        )
        for private, seen in (((), b"True\n"), ((Path(campaign),), b"False\n")):
            with contextlib.closing(Stage(tmp_path)) as stage:
                box = Box(open_engine("bubblewrap", Needs(private=private), stage, {}), stage)
                with contextlib.closing(box.sandbox):
                    assert box.python(look).stdout == seen


def tar_of(entries):
    """Bytes are a file, a string is a link, a tuple is a hard link, and None is a folder."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as files:
        for name, content in entries.items():
            member = tarfile.TarInfo(name)
            if content is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            elif isinstance(content, tuple):
                member.type, member.linkname = tarfile.LNKTYPE, content[0]
            else:
                member.size, member.mode = len(content), 0o4755
            files.addfile(member, io.BytesIO(content) if member.size else None)
    return archive.getvalue()


@pytest.fixture
def unpack(tmp_path):
    def unpack(*layers, damaged=False):
        layers = {f"{place}/layer.tar": tar_of(it) for place, it in enumerate(layers)}
        sums = [
            f"sha256:{hashlib.sha256(it + b'.' * damaged).hexdigest()}" for it in layers.values()
        ]
        config = {"rootfs": {"diff_ids": sums}, "config": {"Env": ["A=b=c"]}}
        listed = [{"Config": "config.json", "Layers": list(layers)}]
        described = {"manifest.json": listed, "config.json": config}
        archive = tmp_path / "image.tar"
        archive.write_bytes(
            tar_of(layers | {at: json.dumps(it).encode() for at, it in described.items()})
        )
        return unpacked.unpack(archive, tmp_path / "images")

    return unpack


def files_in(root):
    return {str(it.relative_to(root)): it.read_bytes() for it in root.rglob("*") if it.is_file()}


def test_later_layers_replace_and_delete_what_is_below(unpack):
    image = unpack(
        {"a/gone": b"1", "a/kept": b"2", "b/old": b"3", "c/deep/x": b"4", "d": b"5"},
        {
            "a/.wh.gone": b"",
            "b/new": b"6",
            "b/.wh..wh..opq": b"",
            "c": b"7",
            "d/x": b"8",
            "e": ("c",),
        },
    )
    expected = {"a/kept": b"2", "b/new": b"6", "c": b"7", "d/x": b"8", "e": b"7", "etc/hosts": b""}
    assert files_in(image.root) == expected
    assert (image.root / "c").stat().st_mode & 0o7777 == 0o755 and image.variables["A"] == "b=c"


def test_an_image_cannot_write_outside_its_folder(unpack, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine").write_text("mine")
    links = {"etc": str(outside), "lib": str(outside), "file": str(outside / "mine")}
    image = unpack(links, {"lib/new": b"1", "etc/.wh.mine": b"", "file": b"2"})
    assert files_in(image.root) == {"lib/new": b"1", "file": b"2", "etc/hosts": b""}
    for layer in ({"../../../outside/new": b"1"}, {"a": ("../../../outside/mine",)}):
        with pytest.raises(UsageError, match="outside the image"):
            unpack(layer)
    assert files_in(outside) == {"mine": b"mine"}


def test_a_damaged_or_altered_image_is_not_used(unpack, tmp_path):
    with pytest.raises(UsageError, match="damaged"):
        unpack({"a": b"1"}, damaged=True)
    image = unpack({"a": b"1"})
    assert unpacked.find(tmp_path / "images", image.id) == image
    (image.root / "a").write_bytes(b"22")
    assert not unpacked.find(tmp_path / "images", image.id)
    assert (unpack({"a": b"1"}).root / "a").read_bytes() == b"1"


def test_root_installs_a_missing_program_but_never_on_another_machine(tmp_path, monkeypatch):
    (manager := tmp_path / "apt-get").write_text(f"#!/bin/sh\n/bin/cp $0 {tmp_path}/wanted\n")
    manager.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(packages.os, "geteuid", lambda: 0)
    with monkeypatch.context() as node, pytest.raises(EnvironmentFaultError, match="Install it"):
        node.setattr(packages, "_is_guest", False)  # so that it is put back
        packages.never_install()
        packages.require("wanted", "wanted")
    assert packages.require("wanted", "wanted") == str(tmp_path / "wanted")
