"""Python packages for one sandbox alone: wheels, unpacked into a folder that it mounts read-only.

No code of theirs runs outside the sandbox, since nothing is built.
"""

import hashlib
import importlib.metadata
import logging
import os
import ssl
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from goalrun.errors import EnvironmentFaultError
from goalrun.storage.vault import drafting
from goalrun.text import clip, some

log = logging.getLogger(__name__)

ASK_PYTHON = (
    "python3 -c 'import platform as p; print(p.python_version(), p.machine(), p.libc_ver()[1])'"
)
_GLIBC_MINORS = (17, 28, *range(31, 41))  # those that uv has a name for


def installed(requirements: Sequence[str], python: str) -> Path:
    """`python` is what ASK_PYTHON printed in the sandbox."""
    release, machine, *glibc = python.split()
    version = release.rpartition(".")[0]
    platform = f"{machine}-unknown-linux-musl"
    if glibc:
        minor = max((it for it in _GLIBC_MINORS if it <= int(glibc[0].split(".")[1])), default=17)
        platform = f"{machine}-manylinux_2_{minor}"
    name = hashlib.sha256(repr((sorted(requirements), version, platform)).encode()).hexdigest()
    folder = platformdirs.user_cache_path("goalrun") / "packages" / name[:24]
    if not folder.is_dir():
        log.info("Installing %s for the sandbox (once)", some(requirements))
        with drafting(folder) as draft:
            _install(requirements, version, platform, draft)
    return folder


def versions_in(folder: Path) -> list[str]:
    found = importlib.metadata.distributions(path=[str(folder)])
    return sorted(f"{it.name}=={it.version}" for it in found)


def pip_setting(name: str) -> str:
    if value := os.environ.get(f"PIP_{name.upper().replace('-', '_')}"):
        return value
    command = [sys.executable, "-m", "pip", "config", "get", f"global.{name}"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def _install(requirements: Sequence[str], version: str, platform: str, folder: Path) -> None:
    command = [sys.executable, "-P", "-m", "uv", "pip", "install", "--quiet", "--no-build"]
    command += ["--target", str(folder), "--python", sys.executable, "--link-mode", "copy"]
    command += ["--python-version", version, "--python-platform", platform]
    command += ["--compile-bytecode"] * sys.version.startswith(f"{version}.")
    # uv reads none of pip's settings.
    from_pip = {
        "UV_DEFAULT_INDEX": pip_setting("index-url"),
        "SSL_CERT_FILE": pip_setting("cert") or ssl.get_default_verify_paths().cafile,
    }
    done = subprocess.run(
        [*command, "--", *requirements],
        cwd=folder,
        env={name: value for name, value in from_pip.items() if value} | dict(os.environ),
        umask=0o022,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise EnvironmentFaultError(
            f"{some(requirements)} could not be installed as wheels for Python {version}. Check the "
            f"names and the package index, or put them in an image.\n{clip(done.stderr.strip(), 800)}"
        )
    for script in folder.glob("bin/*"):
        if script.is_file() and (text := script.read_bytes()).startswith(b"#!"):
            first, _, rest = text.partition(b"\n")
            if b"python" in first:  # it names this machine's interpreter
                script.write_bytes(b"#!/usr/bin/env python3\n" + rest)
