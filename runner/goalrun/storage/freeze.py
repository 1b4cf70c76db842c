"""What an epoch fixes: checksums of the goal, harness, eval and sealed splits, and their copies."""

import bisect
import contextlib
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec

from goalrun.errors import UsageError, VoidError
from goalrun.goal.model import HoldoutBudget
from goalrun.storage import vault as vaults
from goalrun.storage.holding import held
from goalrun.storage.listing import Identity, identity_of
from goalrun.storage.seals import Seals
from goalrun.storage.trees import (
    MANY_FILES,
    NOT_A_FILE,
    Checksums,
    Manifest,
    copy_files,
    differences,
    digest_of,
    is_within,
    without,
)
from goalrun.storage.vault import Vault
from goalrun.text import some

ALWAYS_FROZEN = ("goal.md", "spec.md", "harness", "eval")
_SEALED = "(vault)"  # stands for the vault's splits folder in a manifest


class Epoch(msgspec.Struct, dict=True):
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

    @cached_property
    def digest(self) -> str:
        return digest_of(self.files)

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.files)

    @cached_property
    def _folders(self) -> dict[str, Manifest]:
        return {}

    def under(self, folder: str) -> Manifest:
        """By their paths from there. It is shared, so it must not be changed."""
        if folder not in self._folders:
            start, stop = (bisect.bisect_left(self._sorted, folder + it) for it in "/0")
            files, cut = self.files, len(folder) + 1
            self._folders[folder] = {it[cut:]: files[it] for it in self._sorted[start:stop]}
        return self._folders[folder]

    def has_split(self, split: str) -> bool:
        """`split` may also be one of its parts, such as holdout/answers."""
        return bool(self.files_of_split(split))

    def files_of_split(self, split: str) -> Manifest:
        return self.under(f"{_SEALED}/{split}")

    def inputs_of(self, split: str) -> Manifest:
        return self.under("eval/dev") if split == "dev" else self.files_of_split(f"{split}/inputs")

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
        self._seals = Seals(vault.checkout / "seals.json", self._checksums)
        self._unbroken: set[str] = set()  # at the last `verify`
        self._current: tuple[dict[str, Identity], Epoch | None] | None = None
        self._named: list[tuple[Manifest, Path]] = []
        self._mounted: dict[Path, Manifest] = {}
        self._holds = contextlib.ExitStack()

    def current(self) -> Epoch | None:
        """Read again only if it has changed, since a large eval's takes a while."""
        files = {it.name: identity_of(it.stat()) for it in self._vault.part.glob("epochs/*.json")}
        if not self._current or self._current[0] != files:
            self._current = files, latest_epoch(self._vault.part)
        return self._current[1]

    def survey(
        self, number: int, reason: str, extra_paths: Iterable[str], mounted: Sequence[str] = ()
    ) -> Epoch:
        """The files as they are now. They are not frozen until `commit`."""
        paths = list(dict.fromkeys([*ALWAYS_FROZEN, *extra_paths, *mounted]))
        files = dict(sorted(self._scan(paths).items()))
        if odd := [path for path, checksum in files.items() if checksum == NOT_A_FILE]:
            raise UsageError(f"{some(odd)}: a broken link or a special file. Remove or mend it.")
        return Epoch(number, reason, paths, files, [it for it in mounted if _within(files, it)])

    def commit(self, epoch: Epoch) -> None:
        vaults.save(self._vault.part / "epochs" / f"{epoch.number}.json", epoch)

    def verify(self, epoch: Epoch) -> None:
        """Checks the user's files, and the copies that sandboxes have been given."""
        roots = [*(str(self._root / it) for it in epoch.paths), str(self._vault.splits)]
        name, self._unbroken = digest_of({"files": epoch.digest, "roots": repr(roots)}), set()
        if len(epoch.files) >= MANY_FILES:
            # Dev's copy is about to be wanted, and costs nothing more while another core is free.
            copies = dict.fromkeys([self._tree_for(epoch.inputs_of("dev")), *self._mounted])
            self._unbroken = self._seals.unbroken(
                {name: roots} | {it.name: [str(it)] for it in copies}
            )
        if name not in self._unbroken:
            self._verify_own(epoch)
            if len(epoch.files) >= MANY_FILES:
                self._seals.seal(
                    name, roots, {self._whole(at): it for at, it in epoch.files.items()}
                )
        for tree, manifest in self._mounted.items():
            if not self._is_sound(tree, manifest):
                raise VoidError(
                    f"The score is void: the frozen copy in {tree} was changed while in use. "
                    "Run this again, which makes a new copy."
                )

    def _verify_own(self, epoch: Epoch) -> None:
        if changes := differences(epoch.files, self._scan(epoch.paths)):
            # A hidden case's name is part of the secret.
            named = (f"{_without_hidden_name(path)} was {how}" for path, how in changes.items())
            raise VoidError(
                f"The score is void: {some(dict.fromkeys(named))} since the campaign was frozen. "
                "Undo that, or declare the change with `goalrun epoch --reason TEXT`."
            )

    def _is_sound(self, tree: Path, manifest: Manifest) -> bool:
        if tree.name in self._unbroken:
            return True
        is_sound = self.holds(tree, manifest)
        if is_sound and len(manifest) >= MANY_FILES:
            self._seals.seal(
                tree.name, [str(tree)], {f"{tree}/{at}": it for at, it in manifest.items()}
            )
        return is_sound

    def _whole(self, path: str) -> str:
        if is_within(path, _SEALED):
            return f"{self._vault.splits}{path.removeprefix(_SEALED)}"
        return os.path.join(self._root, path)

    def views(self, epoch: Epoch, split: str, scorer_only: Sequence[str]) -> Views:
        sealed = self._vault.splits / split
        source = self._root / "eval/dev" if split == "dev" else sealed / "inputs"
        inputs = epoch.inputs_of(split)
        answers = epoch.files_of_split(f"{split}/answers")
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
            harness=self._copy(harness, epoch.under("harness")),
            public_harness=self._copy(
                harness, without(epoch.under("harness"), "harness", scorer_only)
            ),
            public_inputs=self._copy(inputs[0], without(inputs[1], "eval/dev", scorer_only)),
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
        with contextlib.suppress(OSError):  # a cache must not fail a command that is done
            self._checksums.save()
            self._seals.save()

    def _scan(self, paths: Iterable[str]) -> Manifest:
        sealed = self._checksums.of_tree(self._vault.splits)
        own = self._checksums.of_paths(self._root, paths)
        return own | {f"{_SEALED}/{path}": checksum for path, checksum in sealed.items()}

    def _tree_for(self, manifest: Manifest) -> Path:
        """Named by content alone, so a mount's path does not tell a solution which split it has."""
        if known := next((tree for it, tree in self._named if it is manifest), None):
            return known
        tree = self._vault.path / "trees" / digest_of(manifest)
        if len(manifest) >= MANY_FILES:
            self._named = [(manifest, tree), *self._named[:3]]
        return tree

    def _copy(self, source: Path, manifest: Manifest) -> Path:
        tree = self._tree_for(manifest)
        if tree not in self._mounted:
            make = partial(self._make_unless_there, tree, source, manifest)
            was_there = tree.is_dir()
            self._holds.enter_context(held(tree, make))
            if was_there and not self._is_sound(tree, manifest):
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
    manifests = [harness := epoch.under("harness"), without(harness, "harness", hidden)]
    manifests += [_within(files, it) for it in epoch.mounted]
    for split in ("dev", "probe", "holdout"):
        inputs = epoch.inputs_of(split)
        manifests += [
            inputs,
            without(inputs, "eval/dev", hidden),
            epoch.files_of_split(f"{split}/answers"),
        ]
    return set(map(digest_of, manifests))


def _within(files: Manifest, path: str) -> Manifest:
    return {name: it for name, it in files.items() if is_within(name, path)}


def _without_hidden_name(path: str) -> str:
    place, *rest = path.split("/")
    return f"a file of the sealed {rest[0]} {rest[1]}" if place == _SEALED and rest[2:] else path
