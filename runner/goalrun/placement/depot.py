"""A node's files, each kept under its checksum, and the folders that are put together from them."""

import compileall
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

import msgspec

from goalrun.errors import EnvironmentFaultError
from goalrun.placement.messages import Chunk, Lacking
from goalrun.placement.parcels import Parcel
from goalrun.storage.trees import Checksums, Manifest, link_or_copy, make_readable_folder
from goalrun.storage.vault import drafting


class LackingError(Exception):
    def __init__(self, lacking: Lacking) -> None:
        self.lacking = lacking


class Depot:
    def __init__(
        self,
        folder: Path,
        drafts: Path,
        secret_of: str | None = None,
        public: "Depot | None" = None,
    ) -> None:
        """A kit's own depot also draws on the `public` one."""
        self._files, self._trees, self._drafts = folder / "files", folder / "trees", drafts
        self._secret_of, self._public = secret_of, public
        # A secret's checksum could give it away, so those are not stored.
        self.checksums = Checksums(None if secret_of else folder / "checksums")
        self._files.mkdir(parents=True, exist_ok=True)

    def put(self, chunk: Chunk) -> None:
        draft = self._drafts / chunk.name
        with draft.open("ab" if chunk.offset else "wb") as file:
            file.write(chunk.data)
        if chunk.is_last:
            if Checksums().of_file(draft)[chunk.name] != chunk.name:
                draft.unlink()
                raise EnvironmentFaultError(
                    "A file changed on its way to the node. Run this again."
                )
            draft.chmod(0o755)
            draft.replace(self._files / chunk.name)

    def paths_of(self, names: Iterable[str]) -> dict[str, Path]:
        """Raises LackingError for those that are missing or damaged."""
        found = {name: self._sound_copy(name) for name in set(names)}
        if lacking := [name for name, path in found.items() if not path]:
            raise LackingError(Lacking(lacking, self._secret_of))
        return {name: path for name, path in found.items() if path}

    def discard(self, name: str) -> None:
        (self._files / name).unlink(missing_ok=True)

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        found = {name: path.read_bytes() for name, path in self.paths_of(names).items()}
        if any(hashlib.sha256(data).hexdigest() != name for name, data in found.items()):
            raise EnvironmentFaultError(f"A file in {self._files} changed while it was being read.")
        return found

    def copy_of(self, parcel: Parcel) -> Parcel:
        if parcel.kind == "dataset" and self._lies_here(parcel):
            return parcel
        tree = self._trees / parcel.digest
        copy = msgspec.structs.replace(
            parcel, path=tree / parcel.path.name if parcel.is_file else tree
        )
        if not copy.is_intact(self.checksums):
            self._build(tree, parcel)
        return copy

    def _lies_here(self, parcel: Parcel) -> bool:
        try:
            return parcel.is_intact(self.checksums)
        except PermissionError:
            return False

    def _build(self, tree: Path, parcel: Parcel) -> None:
        manifest = msgspec.json.decode(self.read([parcel.digest])[parcel.digest], type=Manifest)
        sources = self.paths_of(manifest.values())
        with drafting(tree) as draft:
            for path, name in manifest.items():
                make_readable_folder((draft / path).parent)
                link_or_copy(sources[name], draft / path)
            if parcel.kind == "packages":  # bytecode does not travel, and no job can write any
                compileall.compile_dir(draft, quiet=2)
            # Another process may have built it meanwhile, and have it mounted.
            if tree.exists() and self.checksums.of_tree(tree) != manifest:
                shutil.rmtree(tree.rename(self._drafts / uuid.uuid4().hex))

    def _sound_copy(self, name: str) -> Path | None:
        path = self._files / name
        if os.path.exists(path) and self.checksums.of_file(path)[name] == name:
            return path
        return self._public._sound_copy(name) if self._public else None
