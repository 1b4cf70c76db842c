"""The black box: a model sees the marked files without the words that say what they are for."""

import ast
import io
import posixpath
import re
import tokenize
import zlib

from goalrun.errors import UsageError
from goalrun.genome import COMMENT
from goalrun.python_source import FUNCTIONS, docstrings, nodes_of, parsed
from goalrun.regions import END, START, marked_files, regions_of
from goalrun.storage.snapshots import File, Snapshot


class Veil:
    def __init__(self, baseline: Snapshot | None) -> None:
        """Without a baseline to take names from, it hides nothing."""
        self._paths: dict[str, str] = {}
        self._neutral: dict[str, str] = {}
        if baseline:
            if not (marked := marked_files(baseline)):
                raise UsageError(
                    f"A black box shows only marked files. Put {START} and {END} in the solution."
                )
            self._paths = {
                it: f"part{n}{posixpath.splitext(it)[1]}" for n, it in enumerate(marked, 1)
            }
            self._neutral = {name: f"name{n}" for n, name in enumerate(self._defined(baseline), 1)}

    def over(self, solution: Snapshot) -> Snapshot:
        if not self._paths:
            return solution
        names = self._names(solution)
        bare = {
            shown: _without_prose(path, solution.texts[path]) for path, shown in self._paths.items()
        }
        return Snapshot({path: File(_renamed(text, names).encode()) for path, text in bare.items()})

    def lifted(self, edited: Snapshot, parent: Snapshot) -> Snapshot:
        """The parent, with the regions that were edited under the veil."""
        if not self._paths:
            return edited
        real = {neutral: name for name, neutral in self._names(parent).items()}
        changed = edited.without(self.over(parent))
        for path, shown in self._paths.items():
            if shown in changed.texts:
                old, new = parent.texts[path], _renamed(changed.texts[shown], real)
                lines, new_lines = old.split("\n"), new.split("\n")
                for was, now in reversed(list(zip(regions_of(old), regions_of(new), strict=True))):
                    lines[was.start : was.stop] = new_lines[now.start : now.stop]
                parent = parent.with_text(path, "\n".join(lines))
        return parent

    def _names(self, solution: Snapshot) -> dict[str, str]:
        """A name stands for the same thing in every prompt, whichever solution brought it in."""
        later = {it: f"name_{zlib.crc32(it.encode()):x}" for it in self._defined(solution)}
        return later | self._neutral

    def _defined(self, solution: Snapshot) -> list[str]:
        modules = filter(
            None, (parsed(solution.texts[it]) for it in self._paths if it.endswith(".py"))
        )
        return list(
            dict.fromkeys(
                filter(None, (_defined_by(it) for module in modules for it in nodes_of(module)))
            )
        )


def _defined_by(node: ast.AST) -> str | None:
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        return None if node.name.startswith("__") else node.name
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    return node.arg if isinstance(node, ast.arg) and node.arg not in ("self", "cls") else None


def _renamed(text: str, names: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


def _without_prose(path: str, text: str) -> str:
    if not path.endswith(".py") or not (module := parsed(text)):
        return COMMENT.sub(lambda it: it[0] if START in it[0] or END in it[0] else "", text)
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            (row, column), marker = token.start, re.search(f"{START}|{END}", token.string)
            lines[row - 1] = (
                lines[row - 1][:column] + (f"# {marker[0]}" if marker else "")
            ).rstrip()
    bodies = [getattr(it, "body", None) for it in nodes_of(module)]
    needed = {
        getattr(it[0], "value", None) for it in bodies if isinstance(it, list) and len(it) == 1
    }
    for prose in sorted(docstrings(module), key=lambda it: (-it.lineno, -it.col_offset)):
        first, last = prose.lineno - 1, prose.end_lineno or prose.lineno
        before = lines[first].encode()[: prose.col_offset].decode()
        after = lines[last - 1].encode()[prose.end_col_offset :].decode()
        is_idle = prose not in needed and not (before + after).strip()
        lines[first:last] = [] if is_idle else [f"{before}...{after}"]
    return "\n".join(lines)
