"""The owner's private store, outside any repository. docs/records.md has the layout."""

import hashlib
import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from goalrun.errors import UsageError
from goalrun.storage.holding import scratch
from goalrun.storage.trees import is_litter, write_atomically
from goalrun.text import read_document

log = logging.getLogger(__name__)

FORMAT = 1
ID_FILE = ".goalrun-id"

Record = TypeVar("Record")


def load(path: Path, kind: type[Record]) -> Record | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is damaged ({error}). Restore it from a backup.") from None


def save(path: Path, record: object) -> None:
    write_atomically(path, msgspec.json.encode(record))


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """A folder that appears at `target` whole, or not at all."""
    with scratch(target.parent) as draft:
        draft.chmod(0o755)
        yield draft
        try:
            draft.rename(target)
        except OSError:
            if not target.is_dir():  # otherwise another command got there first
                raise


class Vault:
    """Creates nothing until `prepare` or `claim`."""

    def __init__(self, root: Path) -> None:
        chosen = os.environ.get("GOALRUN_VAULT")
        self.path = Path(chosen or platformdirs.user_data_path("goalrun")).expanduser().resolve()
        if self.path.is_relative_to(root):
            raise UsageError(
                f"The vault ({self.path}) is inside the campaign's folder, where a proposer could "
                "read it. Set GOALRUN_VAULT to a folder outside."
            )
        if (found := load(self.path / "format", int) or FORMAT) > FORMAT:
            raise UsageError(
                f"The vault has format {found}, from a later goalrun. Upgrade goalrun."
            )
        self._id_file = root / ID_FILE
        self.checkout = self.checkout_of(root)
        self.id = self._read_id()

    def _read_id(self) -> str | None:
        if not self._id_file.exists():
            return None
        if not re.fullmatch("[0-9a-f]{32}", found := read_document(self._id_file, 1024).strip()):
            raise UsageError(f"{ID_FILE} does not hold a campaign's ID. Restore it from git.")
        return found

    def checkout_of(self, root: Path) -> Path:
        """What belongs to a folder on this machine, and so outlives `git clean`."""
        return self.path / "checkouts" / hashlib.sha256(bytes(root)).hexdigest()[:32]

    @property
    def part(self) -> Path:
        """This campaign's part. It does not exist until the campaign has an ID."""
        return self.path / "campaigns" / (self.id or "none")

    @property
    def splits(self) -> Path:
        return self.part / "splits"

    def prepare(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        occupied = any(not is_litter(name) for name in os.listdir(self.path))
        if not (self.path / "format").exists():
            if occupied:
                raise UsageError(
                    f"{self.path} holds other files, so it cannot become a private vault. "
                    "Set GOALRUN_VAULT to a new or empty folder."
                )
            save(self.path / "format", FORMAT)
        if self.path.stat().st_mode & 0o077:
            self.path.chmod(0o700)

    def claim(self) -> str:
        """Gives the campaign its ID and its part, if it has none yet."""
        self.prepare()
        # Another command may have given it one since this one began.
        self.id = self.id or self._read_id() or secrets.token_hex(16)
        if not self._id_file.exists():  # first, so that a kill leaves no part without an owner
            write_atomically(self._id_file, f"{self.id}\n".encode())
        if not (self.part / "seed").exists():
            save(self.part / "seed", secrets.token_hex(32))
        return self.id

    def keep_log(self, name: str, title: str, text: str) -> None:
        with (self.part / name).open("a", encoding="utf-8") as file:
            file.write(f"== {title}\n{text}\n")

    def keep_scorer_log(self, title: str, text: str) -> None:
        """It may quote answers, so it goes to the vault and nowhere else."""
        self.keep_log("scorer.log", title, text)
        log.info("The scorer's output for %s is in %s", title, self.part / "scorer.log")

    def secret(self, purpose: str) -> int:
        """A seed that tells nothing about the seeds for other purposes."""
        seed = load(self.part / "seed", str)
        assert seed
        return int.from_bytes(hashlib.sha256(f"{seed} {purpose}".encode()).digest()[:16])
