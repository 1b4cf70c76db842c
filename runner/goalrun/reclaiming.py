"""Removing what killed commands have stranded, and copies that nothing uses.

It takes no campaign's lock. Whatever is in use is held by a live process, and is passed over.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import platformdirs
from filelock import FileLock

from goalrun.campaign import Campaign
from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.jobs.folder import FRESH, HOLDOUT, JobFolder, Jobs
from goalrun.locking import controller_mark
from goalrun.presence import is_present
from goalrun.sandbox import docker
from goalrun.sandbox.stage import stranded_in
from goalrun.storage.freeze import copies_of, latest_epoch
from goalrun.storage.holding import is_draft, new_draft, unless_held
from goalrun.storage.vault import Vault

Kind = Literal["container", "volume", "stage", "job", "copy", "draft"]

# Folders of other people's files, which are large and in which goalrun drafts nothing.
_NOT_SEARCHED = (
    "stages",
    "trees/*",
    "splits/*/*",
    "replaced",
    "images/*",
    "jobs/*/out",
    "checkpoints/*",
)


@dataclass(frozen=True)
class Freed:
    kind: Kind
    name: str
    bytes: int = 0


@dataclass
class Reclaimed:
    freed: list[Freed] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def reclaim(vault: Vault, campaign: Campaign | None) -> Reclaimed:
    """In the whole vault, and in the campaign's own folder if there is one."""
    done = Reclaimed()
    if (vault.path / "format").exists():  # any other folder is not ours
        _in_docker(vault, done)
        done.freed += _stages(vault)
        done.freed += _jobs(vault, campaign)
        done.freed += _copies(vault)
        done.freed += _unless_in_use(_drafts_below(vault.path, _NOT_SEARCHED))
    packages = platformdirs.user_cache_path("goalrun") / "packages"
    done.freed += _unless_in_use(_drafts_in(packages))
    if campaign:
        done.freed += _unless_in_use(_drafts_of(campaign))
    return done


def _in_docker(vault: Vault, done: Reclaimed) -> None:
    try:
        with contextlib.closing(docker.connect()) as api, docker.engine_faults():
            done.freed += [Freed(*it) for it in docker.sweep(api, vault.path / "stages")]
    except EnvironmentFaultError:
        done.notes.append("Docker does not answer, so no container or volume was looked for.")


def _stages(vault: Vault) -> Iterator[Freed]:
    for stage in stranded_in(vault.path / "stages"):
        yield Freed("stage", str(stage), _size(stage))


def _jobs(vault: Vault, campaign: Campaign | None) -> Iterator[Freed]:
    for folder in sorted(vault.path.glob("checkouts/*/jobs")):
        settled = _settled_until(campaign) if campaign and folder == campaign.jobs.path else 0
        with FileLock(folder / ".lock"):  # one that is being launched looks lost
            for job in [JobFolder(it) for it in sorted(folder.iterdir()) if it.is_dir()]:
                with contextlib.suppress(FileNotFoundError):  # its command has just removed it
                    if job.name.startswith(".") or _is_beyond_collecting(job, settled):
                        freed = Freed("job", str(job.path), _size(job.path))
                        job.remove()
                        yield freed


def _settled_until(campaign: Campaign) -> float:
    """When its last cycle ended. A running command may still be copying that cycle's output."""
    history = campaign.history
    if not history.started or is_present(controller_mark(campaign)):
        return 0
    return history.cycles[-1].ended or 0


def _is_beyond_collecting(job: JobFolder, settled: float) -> bool:
    state, progress = job.state, job.progress
    if state == "running" or (progress and progress.title in (HOLDOUT, FRESH)):
        return False
    if state == "lost":
        return not job.ticket  # one that was sent elsewhere may be sent again
    return job.result.stat().st_mtime < settled


def _copies(vault: Vault) -> Iterator[Freed]:
    """A copy, and the case names taken from it, are both named by its content."""
    found = [*vault.path.glob("trees/[!.]*"), *vault.path.glob("identifiers/[!.]*")]
    epochs = filter(None, map(latest_epoch, vault.path.glob("campaigns/*")))
    current = {name for epoch in epochs for name in copies_of(epoch)}
    for path in sorted(it for it in found if it.stem not in current):
        # Jobs are looked at last, since a command holds a copy until it has launched its job.
        with unless_held(path) as is_free:
            if is_free and not _is_in_a_job(vault, path):
                yield _removed("copy", path)


def _is_in_a_job(vault: Vault, copy: Path) -> bool:
    for job in (it for at in vault.path.glob("checkouts/*") for it in Jobs(at).running()):
        with contextlib.suppress(FileNotFoundError):
            if copy.name.encode() in job.order.read_bytes():
                return True
    return False


def _drafts_of(campaign: Campaign) -> Iterator[Path]:
    yield from _drafts_in(campaign.root)
    yield from _drafts_below(campaign.state, _NOT_SEARCHED)
    with contextlib.suppress(UsageError):  # a goal.md that is being rewritten names no solution
        solution = campaign.root / campaign.goal.solution
        yield from _drafts_in(solution.parent)
        yield from _drafts_below(solution, ())


def _drafts_in(folder: Path) -> list[Path]:
    return sorted(it for it in folder.glob(".*~") if is_draft(it.name))


def _drafts_below(top: Path, passed_over: tuple[str, ...]) -> Iterator[Path]:
    for parent, folders, files in os.walk(top):
        yield from (Path(parent, it) for it in sorted([*folders, *files]) if is_draft(it))
        place = Path(parent).relative_to(top)
        folders[:] = [
            it for it in folders if not (is_draft(it) or any(map((place / it).match, passed_over)))
        ]


def _unless_in_use(paths: Iterable[Path]) -> Iterator[Freed]:
    for path in paths:
        with unless_held(path) as is_free:
            if is_free:
                yield _removed("draft", path)


def _removed(kind: Kind, path: Path) -> Freed:
    freed = Freed(kind, str(path), _size(path))
    if path.is_symlink() or not path.is_dir():
        path.unlink()
    else:  # out of sight at once, so that a kill halfway leaves a draft and not half a copy
        shutil.rmtree(path.rename(new_draft(path.parent)))
    return freed


def _size(path: Path) -> int:
    """A file with another link is not freed."""
    below = (Path(parent, it) for parent, _, files in os.walk(path) for it in files)
    found = [it.lstat() for it in (below if path.is_dir() else [path])]
    return sum(it.st_size for it in found if it.st_nlink == 1)
