"""Putting answers and hidden splits into the vault."""

import contextlib
import itertools
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from goalrun.errors import UsageError
from goalrun.storage import git
from goalrun.storage.trees import NOT_A_FILE, Checksums, Manifest, copy_files
from goalrun.storage.vault import Vault, drafting, load, save

# Dev's inputs are eval/dev/ itself.
PARTS = [("dev", "answers"), *itertools.product(("probe", "holdout"), ("inputs", "answers"))]
RENAMED = "renamed.json"  # it pairs each dev case with its restatement
_GENERATED = "generated.json"


def check_source(source: Path, visible: Sequence[Path], hidden: Sequence[Path]) -> Manifest:
    """Refuses a folder whose original a solution or proposer would go on seeing."""
    if not source.is_dir():
        raise UsageError(f"{source} is not a folder. Give the folder that holds the files.")
    real = source.resolve()
    for folder in visible:
        overlaps = real.is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(real)
        if overlaps and not any(real.is_relative_to(path.resolve()) for path in hidden):
            raise UsageError(
                f"{source} overlaps {folder.name}/, which solutions or proposers can read, so "
                "sealing a copy would hide nothing. Move the files out of it, then seal them."
            )
    files = Checksums().of_tree(source)
    if not files or NOT_A_FILE in files.values():
        raise UsageError(f"{source} is empty or holds a broken link, so it was not sealed.")
    return files


def warnings_about(root: Path, source: Path) -> list[str]:
    """No sandbox sees the originals, but a person's own agent does."""
    found = []
    if source.resolve().is_relative_to(root):
        found.append(
            f"Warning: the hidden data is still in {source}, where an agent outside the sandbox "
            "can read it. Move it out."
        )
    if git.was_committed(root, source.resolve()):
        found.append(
            f"Warning: {source} is in git's history, and stays readable there if you delete it."
        )
    return found


@contextlib.contextmanager
def undone_unless(vault: Vault, is_frozen: Callable[[], bool]) -> Iterator[None]:
    """An epoch that fails to begin must leave the last one's splits as they were."""
    (vault.part / "replaced").mkdir(exist_ok=True)
    already_aside = set((vault.part / "replaced").iterdir())
    present = {it for it in PARTS if vault.splits.joinpath(*it).exists()}
    notes = {path: load(path, object) for path in (vault.part / _GENERATED, vault.part / RENAMED)}
    try:
        yield
    finally:
        if not is_frozen():
            for split, part in PARTS:
                aside = set((vault.part / "replaced").glob(f"{split}-{part}-*")) - already_aside
                if aside or (split, part) not in present:
                    shutil.rmtree(vault.splits / split / part, ignore_errors=True)
                for folder in aside:
                    folder.rename(vault.splits / split / part)
                with contextlib.suppress(OSError):  # it still has its other part
                    (vault.splits / split).rmdir()
            for path, note in notes.items():
                if note is None:
                    path.unlink(missing_ok=True)
                else:
                    save(path, note)


def seal_by_hand(vault: Vault, split: str, part: str, source: Path) -> None:
    _seal(vault, split, part, source)
    save(vault.part / _GENERATED, sorted(_generated(vault) - {(split, part)}))


def seal_generated(vault: Vault, made: Mapping[tuple[str, str], Path]) -> None:
    """Replaces what was generated before. A split with a part sealed by hand stays as it is."""
    before = _generated(vault)
    by_hand = {it[0] for it in set(PARTS) - before if vault.splits.joinpath(*it).exists()}
    wanted = {it: source for it, source in made.items() if it[0] not in by_hand}
    save(vault.part / _GENERATED, sorted(before | wanted.keys()))
    for split, part in before - made.keys():
        _set_aside(vault, split, part)
    for (split, part), source in wanted.items():
        _seal(vault, split, part, source)


def _generated(vault: Vault) -> set[tuple[str, str]]:
    return set(load(vault.part / _GENERATED, list[tuple[str, str]]) or ())


def _seal(vault: Vault, split: str, part: str, source: Path) -> None:
    target = vault.splits / split / part
    files = Checksums().of_tree(source)
    if files != Checksums().of_tree(target):
        with drafting(target) as draft:
            copy_files(source, files, draft)
            _set_aside(vault, split, part)


def _set_aside(vault: Vault, split: str, part: str) -> None:
    """Never deleted: it may be the only copy."""
    if (sealed := vault.splits / split / part).exists():
        (vault.part / "replaced").mkdir(exist_ok=True)
        sealed.rename(vault.part / "replaced" / f"{split}-{part}-{time.time_ns()}")
