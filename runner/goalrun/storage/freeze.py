"""What an epoch fixes: checksums of the goal, harness, eval and sealed splits, and their copies."""

import contextlib
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from goalrun.errors import UsageError, VoidError
from goalrun.goal.model import HoldoutBudget
from goalrun.storage import vault as vaults
from goalrun.storage.holding import held
from goalrun.storage.trees import (
    NOT_A_FILE,
    Checksums,
    Manifest,
    copy_files,
    differences,
    digest_of,
    is_within,
    subtree,
)
from goalrun.storage.vault import Vault
from goalrun.text import some

ALWAYS_FROZEN = ("goal.md", "spec.md", "harness", "eval")
_SEALED = "(vault)"  # stands for the vault's splits folder in a manifest


class Epoch(msgspec.Struct):
    number: int
    reason: str
    paths: list[str]
    files: Manifest
    mounted: list[str] = []  # those of `paths` that goal.md gives to sandboxes
    images: dict[str, str] = {}  # by engine
    holdout_budget: HoldoutBudget = HoldoutBudget()
    packages: dict[str, list[str]] = {}  # with their versions, by sandbox
    model: str | None = None  # the one that sandboxes may call
    modules: dict[str, list[str]] | None = None  # those that get stand-ins, with their names
    scorer_only: tuple[str, ...] = ()  # tells `gc` which copies are this epoch's

    def has_split(self, split: str) -> bool:
        """`split` may also be one of its parts, such as holdout/answers."""
        return any(path.startswith(f"{_SEALED}/{split}/") for path in self.files)

    def files_of_split(self, split: str) -> Manifest:
        return subtree(self.files, f"{_SEALED}/{split}")

    def inputs_of(self, split: str) -> Manifest:
        return subtree(self.files, "eval/dev" if split == "dev" else f"{_SEALED}/{split}/inputs")

    @property
    def public_files(self) -> Manifest:
        return {path: it for path, it in self.files.items() if not is_within(path, _SEALED)}

    @property
    def holdout_cases(self) -> str:
        """A digest of the holdout's inputs that renaming their files does not change."""
        return digest_of(dict.fromkeys(self.files_of_split("holdout/inputs").values(), ""))


@dataclass(frozen=True)
class Views:
    """Frozen copies of one split, as each sandbox may see it."""

    harness: Path
    public_harness: Path
    public_inputs: Path  # without scorer_only
    inputs: Path
    answers: Path
    is_dev: bool  # whether what a solution prints may be shown
    others: dict[str, Path]  # what is frozen outside harness/ and eval/, by its path
    modules: dict[str, list[str]] | None

    def of(self, paths: Iterable[str]) -> dict[str, Path]:
        return {it: self.others[it] for it in paths if it in self.others}


class Freezer:
    def __init__(self, root: Path, vault: Vault) -> None:
        self._root = root
        self._vault = vault
        self._checksums = Checksums(vault.checkout / "checksums")
        self._mounted: dict[Path, Manifest] = {}
        self._holds = contextlib.ExitStack()

    def current(self) -> Epoch | None:
        return latest_epoch(self._vault.part)

    def survey(
        self, number: int, reason: str, extra_paths: Iterable[str], mounted: Sequence[str] = ()
    ) -> Epoch:
        """The files as they are now. They are not frozen until `commit`."""
        paths = list(dict.fromkeys([*ALWAYS_FROZEN, *extra_paths, *mounted]))
        files = self._scan(paths)
        if odd := [path for path, checksum in files.items() if checksum == NOT_A_FILE]:
            raise UsageError(f"{some(odd)}: a broken link or a special file. Remove or mend it.")
        return Epoch(number, reason, paths, files, [it for it in mounted if _within(files, it)])

    def commit(self, epoch: Epoch) -> None:
        vaults.save(self._vault.part / "epochs" / f"{epoch.number}.json", epoch)

    def verify(self, epoch: Epoch) -> None:
        """Checks the user's files, and the copies that sandboxes have been given."""
        if changes := differences(epoch.files, self._scan(epoch.paths)):
            # A hidden case's name is part of the secret.
            named = (f"{_without_hidden_name(path)} was {how}" for path, how in changes.items())
            raise VoidError(
                f"The score is void: {some(dict.fromkeys(named))} since the campaign was frozen. "
                "Undo that, or declare the change with `goalrun epoch --reason TEXT`."
            )
        for tree, manifest in self._mounted.items():
            if self._checksums.of_tree(tree) != manifest:
                raise VoidError(
                    f"The score is void: the frozen copy in {tree} was changed while in use. "
                    "Run this again, which makes a new copy."
                )

    def views(self, epoch: Epoch, split: str, scorer_only: Sequence[str]) -> Views:
        sealed = self._vault.splits / split
        source = self._root / "eval/dev" if split == "dev" else sealed / "inputs"
        inputs = epoch.inputs_of(split)
        answers = subtree(epoch.files, f"{_SEALED}/{split}/answers")
        return self._views(
            epoch, scorer_only, (source, inputs), (sealed / "answers", answers), split == "dev"
        )

    def views_of_folder(self, epoch: Epoch, folder: Path, scorer_only: Sequence[str]) -> Views:
        """Its inputs/ and answers/ stand for dev's."""
        inputs, answers = (
            (it, Checksums().of_tree(it)) for it in (folder / "inputs", folder / "answers")
        )
        return self._views(epoch, scorer_only, inputs, answers, False)

    def _views(
        self,
        epoch: Epoch,
        scorer_only: Sequence[str],
        inputs: tuple[Path, Manifest],
        answers: tuple[Path, Manifest],
        is_dev: bool,
    ) -> Views:
        harness = self._root / "harness"
        return Views(
            harness=self._copy(harness, subtree(epoch.files, "harness")),
            public_harness=self._copy(harness, subtree(epoch.files, "harness", scorer_only)),
            public_inputs=self._copy(inputs[0], _public(inputs[1], scorer_only)),
            inputs=self._copy(*inputs),
            answers=self._copy(*answers),
            is_dev=is_dev,
            others={
                it: self._copy(self._root, _within(epoch.files, it)) / it for it in epoch.mounted
            },
            modules=epoch.modules,
        )

    def holds(self, folder: Path, files: Manifest) -> bool:
        return self._checksums.of_tree(folder) == files

    def release(self) -> None:
        """Once no sandbox needs the copies. `gc` may then remove them."""
        self._mounted = {}
        self._holds.close()

    def save_checksums(self) -> None:
        self._checksums.save()

    def _scan(self, paths: Iterable[str]) -> Manifest:
        sealed = self._checksums.of_tree(self._vault.splits)
        own = self._checksums.of_paths(self._root, paths)
        return own | {f"{_SEALED}/{path}": checksum for path, checksum in sealed.items()}

    def _copy(self, source: Path, manifest: Manifest) -> Path:
        # Named by content alone, so a mount's path does not tell a solution which split it has.
        tree = self._vault.path / "trees" / digest_of(manifest)
        if tree not in self._mounted:
            make = partial(self._make_unless_there, tree, source, manifest)
            was_there = tree.is_dir()
            self._holds.enter_context(held(tree, make))
            if was_there and self._checksums.of_tree(tree) != manifest:
                shutil.rmtree(tree)
                self._holds.enter_context(held(tree, make))
            self._mounted[tree] = manifest
        return tree

    def _make_unless_there(self, tree: Path, source: Path, manifest: Manifest) -> None:
        if not tree.is_dir():
            with vaults.drafting(tree) as draft:
                copy_files(source, manifest, draft)
                if changes := differences(manifest, Checksums().of_tree(draft)):
                    raise VoidError(
                        f"The score is void: {len(changes)} files in {source} changed while they "
                        "were being frozen. Run this again."
                    )


def latest_epoch(part: Path) -> Epoch | None:
    latest = max((part / "epochs").glob("*.json"), key=lambda it: int(it.stem), default=None)
    return vaults.load(latest, Epoch) if latest else None


def copies_of(epoch: Epoch) -> set[str]:
    """The names of those that `Freezer.views` makes, for every split."""
    files, hidden = epoch.files, epoch.scorer_only
    manifests = [subtree(files, "harness"), subtree(files, "harness", hidden)]
    manifests += [_within(files, it) for it in epoch.mounted]
    for split in ("dev", "probe", "holdout"):
        inputs = epoch.inputs_of(split)
        manifests += [inputs, _public(inputs, hidden), epoch.files_of_split(f"{split}/answers")]
    return set(map(digest_of, manifests))


def _public(inputs: Manifest, scorer_only: Sequence[str]) -> Manifest:
    as_dev = {f"eval/dev/{path}": checksum for path, checksum in inputs.items()}
    return subtree(as_dev, "eval/dev", scorer_only)


def _within(files: Manifest, path: str) -> Manifest:
    return {name: it for name, it in files.items() if is_within(name, path)}


def _without_hidden_name(path: str) -> str:
    place, *rest = path.split("/")
    return f"a file of the sealed {rest[0]} {rest[1]}" if place == _SEALED and rest[2:] else path
