"""One zip file with a history, its snapshots and the frozen files that lie outside the vault."""

import hashlib
import posixpath
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec

from goalrun.campaign import Campaign
from goalrun.controller import open_lab
from goalrun.errors import UsageError, VoidError
from goalrun.goal.model import Goal
from goalrun.records.applying import apply
from goalrun.records.history import History
from goalrun.records.journal import Anchor, Journal
from goalrun.reproducing.checks import (
    Findings,
    Load,
    check_snapshots,
    rescore,
    stored_names,
    unbroken,
)
from goalrun.scoring.stand_ins import modules_of
from goalrun.settings import Settings
from goalrun.starting import check_layout, survey
from goalrun.storage import datasets
from goalrun.storage.snapshots import File, Kind, Snapshot
from goalrun.storage.trees import Manifest, create_readable, digest_of, is_within
from goalrun.text import printable, show_size

FORMAT = 1
_MAX_BYTES = 4 * 2**30
_DAMAGE = (KeyError, EOFError, zipfile.BadZipFile, zlib.error, msgspec.DecodeError)


class _Contents(msgspec.Struct):
    format: int
    anchor: Anchor
    frozen: Manifest  # datasets are listed, and not included
    has_sealed_answers: bool


def export(campaign: Campaign, path: Path) -> Anchor:
    """Returns the journal's last hash, by which a reader can know the bundle for this one."""
    frozen, anchor = campaign.frozen_epoch(), campaign.journal.anchor
    large = datasets.frozen_paths(campaign.goal.datasets)
    contents = _Contents(FORMAT, anchor, frozen.public_files, frozen.has_split("dev/answers"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("bundle.json", msgspec.json.encode(contents))
        # A run may have added more.
        lines = campaign.journal.path.read_bytes().split(b"\n")[: anchor.lines]
        bundle.writestr("journal.jsonl", b"\n".join(lines) + b"\n")
        for name in contents.frozen:
            if not any(is_within(name, it) for it in large):
                bundle.writestr(f"campaign/{name}", (campaign.root / name).read_bytes())
        written: set[str] = set()
        for snapshot in map(campaign.store.get, stored_names(campaign.history)):
            objects = {it.checksum: it.data for it in snapshot.files.values()}
            objects[snapshot.hash] = msgspec.json.encode(snapshot.manifest, order="sorted")
            for name in objects.keys() - written:
                bundle.writestr(f"objects/{name}", objects[name])
            written |= objects.keys()
    return anchor


def verify_bundle(path: Path, sandbox: str | None, scoring: bool) -> Findings:
    """It is someone else's file, so no name in it is trusted and its code runs only in sandboxes."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Name a bundle that `goalrun export` made.")
    if not _is_bundle(path):
        raise UsageError(f"{path} is not a bundle, or is cut short. `goalrun export` makes one.")
    found = Findings()
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as bundle:
                _verify(bundle, Path(folder), sandbox, scoring, found)
        except VoidError as error:
            found.problems.append(str(error).replace(f"{folder}/", "").partition(" Restore it")[0])
        except _DAMAGE as error:
            found.problems.append(f"The bundle is damaged or incomplete: {error}")
    return found


def _is_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as bundle:
            return "bundle.json" in bundle.namelist() and all(
                it.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                and not it.flag_bits & 1  # encrypted
                for it in bundle.infolist()
            )
    except zipfile.BadZipFile:
        return False


def _verify(
    bundle: zipfile.ZipFile, folder: Path, sandbox: str | None, scoring: bool, found: Findings
) -> None:
    if sum(it.file_size for it in bundle.infolist()) > _MAX_BYTES:
        raise UsageError(f"The bundle unpacks to over {show_size(_MAX_BYTES)}, which is the limit.")
    if msgspec.json.decode(bundle.read("bundle.json"), type=_Version).format > FORMAT:
        raise UsageError("The bundle is from a later goalrun. Upgrade goalrun.")
    contents = msgspec.json.decode(bundle.read("bundle.json"), type=_Contents)
    journal, history = Journal(Path(bundle.extract("journal.jsonl", folder))), History()
    for entry in journal.read_new():
        try:
            apply(history, entry)
        except (AssertionError, IndexError):
            raise journal.damaged(f"line {journal.anchor.lines} is out of place") from None
    if journal.anchor != contents.anchor or not history.started:
        raise VoidError("The bundle's journal has been cut short or rewritten.")
    found.passed.append(unbroken(journal.anchor))
    load = _loader(bundle)
    check_snapshots(history, load, found)
    root = folder / "campaign"
    missing = list(_unpack(bundle, contents, history, root))
    if not (root / "goal.md").is_file():
        raise VoidError("The frozen file goal.md is missing from the bundle.")
    campaign = Campaign(root, settings=Settings(sandbox=sandbox, mlflow=False))
    large = datasets.frozen_paths(campaign.goal.datasets)
    if lost := [name for name in missing if not any(is_within(name, it) for it in large)]:
        raise VoidError(f"The frozen file {lost[0]} is missing from the bundle.")
    found.passed.append(
        f"Its {len(contents.frozen) - len(missing):,} frozen files are the ones that the journal names."
    )
    why_not = _obstacle(campaign.goal, contents) or (found.problems and "a check failed")
    if why_not or not scoring:
        found.skipped.append(f"Nothing was scored again{f', because {why_not}' * bool(why_not)}.")
        return
    _score_again(campaign, history, load, found)


class _Version(msgspec.Struct):
    format: int


def _is_plain(name: str) -> bool:
    is_inside = name.split("/")[0] not in ("", ".", "..")
    return is_inside and name == posixpath.normpath(name) == printable(name)


def _loader(bundle: zipfile.ZipFile) -> Load:
    @lru_cache(maxsize=50_000)
    def file(entry: str) -> File:
        kind, _, checksum = entry.partition(" ")
        return File(bundle.read(f"objects/{checksum}"), msgspec.convert(kind, Kind))

    def load(name: str) -> Snapshot:
        manifest = msgspec.json.decode(bundle.read(f"objects/{name}"), type=dict[str, str])
        return Snapshot({path: file(entry) for path, entry in manifest.items()})

    return load


def _unpack(
    bundle: zipfile.ZipFile, contents: _Contents, history: History, root: Path
) -> Iterator[str]:
    """Yields those that the bundle lists and does not hold."""
    if digest_of(contents.frozen) != history.epoch.public:
        raise VoidError("The bundle's list of frozen files is not the one that the journal names.")
    held = set(bundle.namelist())
    for name, checksum in contents.frozen.items():
        if f"campaign/{name}" not in held or not _is_plain(name) or name.startswith(".goalrun"):
            yield name
        elif hashlib.sha256(data := bundle.read(f"campaign/{name}")).hexdigest() != checksum:
            raise VoidError(f"The frozen file {name} has been altered.")
        else:
            with create_readable(root / name) as copy:
                copy.write(data)


def _obstacle(goal: Goal, contents: _Contents) -> str | None:
    obstacles = {
        "dev's answers are in its owner's vault": contents.has_sealed_answers,
        "it lacks the datasets": goal.datasets,
        "scoring calls a model": goal.model.roles,
        "its Dockerfile would be built with the network on": goal.dockerfile,
    }
    return next((why for why, applies in obstacles.items() if applies), None)


def _score_again(campaign: Campaign, history: History, load: Load, found: Findings) -> None:
    goal = campaign.goal
    for cycle in history.epoch_cycles:
        files = load(str(cycle.after.solution)).files if cycle.kept else {}
        if not all(_is_plain(it) and is_within(it, goal.solution) for it in files):
            raise VoidError(f"Trial {cycle.after.number} has a file outside the solution.")
    baseline = load(history.epoch.solution)
    for path, file in baseline.files.items():
        with create_readable(campaign.root / path) as copy:
            copy.write(file.data)
    check_layout(campaign)
    epoch = survey(campaign)
    epoch.modules = modules_of(baseline) if goal.stand_in else None
    with open_lab(campaign, None) as lab:
        rescore(history, goal, load, lab.pool(epoch), found)
        if lab.engine.image != history.epoch.image:
            found.skipped.append(
                f"It first ran on {history.epoch.image}, and here on {lab.engine.image}."
            )
