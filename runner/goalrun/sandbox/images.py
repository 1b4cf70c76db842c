"""Finding or building the image that a campaign's containers run."""

import contextlib
import logging
import platform
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Collection, Mapping
from pathlib import Path

import docker
import platformdirs
from docker.errors import APIError, NotFound
from filelock import FileLock

from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.sandbox import packages
from goalrun.sandbox.docker import connect, engine_faults
from goalrun.sandbox.wheels import pip_setting
from goalrun.storage.trees import Checksums, Manifest, copy_files, digest_of
from goalrun.text import clip

log = logging.getLogger(__name__)

_CONTAINERS = Path(__file__).parents[1] / "containers"
_CPU_BASE, _SUITE = "debian:bookworm-slim", "bookworm"
_BOOTSTRAPPED_BASE = f"goalrun-base:{_SUITE}"


def exists(api: docker.APIClient, image: str) -> bool:
    with engine_faults():
        try:
            api.inspect_image(image)  # type: ignore[no-untyped-call]
        except NotFound:
            return False
    return True


def named(api: docker.APIClient, image: str) -> str:
    if not exists(api, image) and (refusal := _pull(api, image)):
        raise EnvironmentFaultError(
            f"The image {image} is not on this machine and cannot be pulled: {refusal}. "
            "Build or load it, or correct `image` in goal.md."
        )
    return image


def save(image: str, archive: Path) -> None:
    with engine_faults(), contextlib.closing(connect()) as api, archive.open("wb") as file:
        file.writelines(api.get_image(image))


def received_tag(image: str) -> str:
    """Engines with different stores give one image different IDs."""
    return f"goalrun-received:{image.removeprefix('sha256:')}"


def load(api: docker.APIClient, archive: Path, image: str) -> None:
    with engine_faults(), archive.open("rb") as file:
        steps = api.load_image(file)  # type: ignore[no-untyped-call]
        said = "".join(it.get("stream") or it.get("error") or "" for it in steps)
        if not (loaded := re.search(r"Loaded image(?: ID)?: (\S+)", said)):
            raise EnvironmentFaultError(f"Docker did not load the image: {clip(said, 600)}")
        repository, tag = received_tag(image).split(":")
        api.tag(loaded[1], repository, tag)


def context_of(dockerfile: Path, withheld: Collection[Path]) -> Manifest:
    """The Dockerfile's folder, less anything that `COPY . .` must not leak."""
    return Checksums().of_tree(dockerfile.parent, skip=withheld) | Checksums().of_file(dockerfile)


def from_dockerfile(api: docker.APIClient, dockerfile: Path, withheld: Collection[Path]) -> str:
    files = context_of(dockerfile, withheld)
    tag = f"goalrun-campaign:{digest_of(files)[:16]}"
    if not exists(api, tag):
        with tempfile.TemporaryDirectory() as context:
            copy_files(dockerfile.parent, files, Path(context))
            if failure := _build(api, Path(context), dockerfile.name, tag, {}):
                raise UsageError(f"{dockerfile.name} did not build. Mend it:\n{failure}")
    return tag


def _default_files(gpu: bool) -> tuple[str, str]:
    return f"{'cuda' if gpu else 'cpu'}.Dockerfile", "requirements.txt"


def default_tag(gpu: bool) -> str:
    checksums = Checksums().of_tree(_CONTAINERS)
    files = {name: checksums[name] for name in _default_files(gpu)}
    return f"goalrun-{'cuda' if gpu else 'cpu'}:{digest_of(files)[:16]}"


def default(api: docker.APIClient, gpu: bool = False) -> str:
    if not exists(api, tag := default_tag(gpu)):
        # Each build ends by pruning its first stage, and would take another's with it.
        with FileLock(platformdirs.user_cache_path("goalrun") / "image.lock"):
            if not exists(api, tag):
                _build_default(api, gpu, tag)
    return tag


def _build_default(api: docker.APIClient, gpu: bool, tag: str) -> None:
    files = _default_files(gpu)
    arguments = {} if gpu else {"BASE": _cpu_base(api)}
    if index := pip_setting("index-url"):
        arguments["PIP_INDEX_URL"] = index
    with tempfile.TemporaryDirectory() as context:
        copy_files(_CONTAINERS, files, Path(context))
        # The build reaches the package index as this machine does, so it trusts what this one does.
        if bundle := pip_setting("cert") or ssl.get_default_verify_paths().cafile:
            shutil.copyfile(bundle, Path(context, "certificates.pem"))
            arguments["PIP_CERT"] = "/context/certificates.pem"
        if failure := _build(api, Path(context), files[0], tag, arguments):
            raise EnvironmentFaultError(f"The default image did not build:\n{failure}")
    with contextlib.suppress(APIError):  # another prune is running
        api.prune_images({"dangling": True, "label": "goalrun.scaffold"})  # type: ignore[no-untyped-call]


def _pull(api: docker.APIClient, image: str) -> str | None:
    """Why it could not be pulled, if it could not."""
    log.info("Pulling %s", image)
    with engine_faults():
        try:
            steps = api.pull(image, stream=True, decode=True)
            return next((str(step["error"]) for step in steps if "error" in step), None)
        except APIError as error:
            return str(error.explanation)


def _cpu_base(api: docker.APIClient) -> str:
    for base in (_CPU_BASE, _BOOTSTRAPPED_BASE):
        if exists(api, base):
            return base
    if not _pull(api, _CPU_BASE):
        return _CPU_BASE
    _bootstrap(api)
    return _BOOTSTRAPPED_BASE


def _bootstrap(api: docker.APIClient) -> None:
    mirror = _debian_mirror()
    program = packages.require("mmdebstrap", "mmdebstrap")
    log.info("No registry answers: bootstrapping Debian from this system's package mirror")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root.tar")
        command = [program, "--quiet", "--variant=apt", _SUITE, str(root), mirror]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if result.returncode:
            raise EnvironmentFaultError(f"mmdebstrap failed: {clip(result.stderr.strip(), 600)}")
        repository, tag = _BOOTSTRAPPED_BASE.split(":")
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        with engine_faults():
            api.import_image_from_file(str(root), repository, tag, changes=[path])


def _debian_mirror() -> str:
    if sys.platform == "linux" and platform.freedesktop_os_release()["ID"] == "debian":
        listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
        release = platform.freedesktop_os_release().get("VERSION_CODENAME", _SUITE)
        found = subprocess.run([*listing, f"Release: {release}"], capture_output=True, text=True)
        if mirrors := found.stdout.split():
            return mirrors[0]
    raise EnvironmentFaultError(
        f"{_CPU_BASE} cannot be pulled, and this system has no Debian mirror to bootstrap it from. "
        "Load it with `docker load`, then run `goalrun image`."
    )


def _build(
    api: docker.APIClient, context: Path, recipe: str, tag: str, arguments: Mapping[str, str]
) -> str | None:
    """The end of the build's output, if it failed."""
    log.info("Building the image %s (once)", tag)
    recent: deque[str] = deque(maxlen=15)
    with engine_faults():
        try:
            for step in api.build(
                str(context),
                tag,
                dockerfile=recipe,
                buildargs=dict(arguments),
                forcerm=True,
                decode=True,
            ):
                recent.append(line := step.get("stream") or step.get("error") or "")
                if "error" in step:
                    return "".join(recent).strip()
                if line.startswith("Step "):
                    log.debug("%s", line.strip())
        except APIError as error:
            return str(error.explanation)
    return None
