"""Data in a solution: large files, and tables of literals in any disguise that can be counted."""

import ast
import posixpath
import re
from collections.abc import Iterator

from goalrun.file_cache import per_file
from goalrun.gates.base import Candidate
from goalrun.python_source import docstrings, nodes_of, parsed
from goalrun.storage.snapshots import File, Snapshot
from goalrun.text import one_line, show_size

_CODE = set(
    ".py .pyi .pyx .sh .c .h .cc .cpp .hpp .cu .rs .go .java .kt .cs .js .jsx .mjs .ts .tsx .rb .php .pl "
    ".lua .r .jl .swift .scala .hs .ml .zig .f90 .v .sv .sql .html .css".split()
)
_TABULAR = set(".json .jsonl .ndjson .csv .tsv .txt .dat .yaml .yml".split())
_NOTICE = re.compile(r"(?:^|/)(?:LICEN[CS]E|COPYING|NOTICE)(?:\.\w+)?$")
_PROSE = {".md", ".rst"}
_ESCAPE = re.compile(r"""\\[\\"']""")
_LITERAL = re.compile(r""""[^"\n]*+"|'[^'\n]*+'|(?<![\w.])-?\d[\w.]*""")
_BETWEEN_LITERALS = re.compile(r"[\s,;:=>(){}\[\]]*")
_BYTES_PER_ENTRY = 8  # of packed or encoded data
_BYTES_PER_NUMBER = 4
_SMALLEST_TABLE = 8


class _Data:
    def __init__(self, tables: tuple[int, ...], size: int) -> None:
        """`tables` has the number of entries in each, and `size` is in bytes."""
        self.largest = max(tables)
        self.entries = sum(it for it in tables if it >= _SMALLEST_TABLE)
        self.size = size


def data_files(cap: int, candidate: Candidate) -> str | None:
    for path, file in candidate.changed.files.items():
        if (size := _data_in(path, file).size) > cap:
            return f"{one_line(path)} holds {show_size(size)} of data, and goal.md allows {cap:,} bytes"
    return None


def literal_tables(cap: int, candidate: Candidate) -> str | None:
    for path, file in candidate.changed.files.items():
        if (entries := _data_in(path, file).largest) > cap:
            return f"{one_line(path)} holds a table of about {entries} entries, and goal.md allows {cap}"
    solution, baseline = candidate.solution, candidate.baseline
    if (
        baseline
        and _entries(solution.without(baseline)) - _entries(baseline.without(solution)) > cap
    ):
        return f"its tables together have over {cap} more entries than the baseline's"
    return None


def _entries(solution: Snapshot) -> int:
    return sum(_data_in(path, file).entries for path, file in solution.files.items())


@per_file
def _data_in(path: str, file: File) -> _Data:
    suffix, text = posixpath.splitext(path)[1].lower(), file.text
    if text is None:
        return _Data((len(file.data) // _BYTES_PER_ENTRY,), len(file.data))
    if suffix in _TABULAR and not _NOTICE.search(path):
        return _Data((max(_packed(text), _separated(text)),), len(file.data))
    if suffix == ".py" and (module := parsed(text)):
        prose = docstrings(module)
        values = [
            it.value for it in nodes_of(module) if isinstance(it, ast.Constant) and it not in prose
        ]
        size = sum(len(it) if isinstance(it, str | bytes) else _BYTES_PER_NUMBER for it in values)
        return _Data((*_python_tables(module), _packed(text)), size)
    if suffix in _PROSE or _NOTICE.search(path):
        return _Data((_packed(text),), 0 if _NOTICE.search(path) else len(file.data))
    is_code = suffix in _CODE or text.startswith("#!") or "makefile" in path.lower()
    # Or each escaped quote of an unclosed string would start a search to the end of its line.
    plain = _ESCAPE.sub(r"\\\\", text)
    size = sum(len(it[0]) for it in _LITERAL.finditer(plain)) if is_code else len(file.data)
    return _Data((*_runs_of_literals(plain), _packed(text)), size)


def _packed(text: str) -> int:
    """Encoded runs and long numbers, wherever they are: comments can be read too."""
    runs = re.findall(r"[A-Za-z0-9+/\\_=-]{40,}", text)
    coded = sum(len(run) for run in runs if re.search(r"\d", run))
    unbroken = re.findall(r"\S{120,}", text)
    dense = sum(len(run) for run in unbroken if len(set(run)) > 15 and "://" not in run)
    return max(max(coded, dense) // _BYTES_PER_ENTRY, len(set(re.findall(r"\d{4,}", text))))


def _separated(text: str) -> int:
    return max(
        len(re.findall(r"[,;|\t]", text)), text.count("\n"), len(re.findall(r"\d[\w.]*", text)) // 2
    )


def _python_tables(module: ast.Module) -> Iterator[int]:
    prose = docstrings(module)
    keyed: set[object] = set()  # by `==`, `case` or `table[key] = ...`: a table spelt as code
    pending: list[ast.AST] = [module]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            entries, others = _literal_entries(node)
            yield entries
            pending += others
            continue
        match node:
            case ast.Constant(value=str() as text):
                yield len(re.findall(r"\d[\w.]*", text)) // 2 if node in prose else _separated(text)
            case ast.Constant(value=bytes() as data):
                yield len(data) // _BYTES_PER_ENTRY
            case (
                ast.Compare(ops=[ast.Eq()], comparators=[ast.Constant() as key])
                | ast.Compare(ops=[ast.Eq()], left=ast.Constant() as key)
                | ast.MatchValue(value=ast.Constant() as key)
                | ast.Subscript(slice=ast.Constant() as key, ctx=ast.Store())
            ):
                # Integers can be chosen to share one hash, and bytes cannot.
                keyed.add(hex(key.value).encode() if type(key.value) is int else key.value)
            case ast.Call(keywords=keywords):
                yield sum(isinstance(it.value, ast.Constant) for it in keywords)
        pending += ast.iter_child_nodes(node)
    yield len(keyed)


def _literal_entries(table: ast.expr) -> tuple[int, list[ast.AST]]:
    """Its literal values at any depth, and the parts that may hold more tables."""
    entries, others, pending = 0, list[ast.AST](), [table]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Dict):
            pending += node.values
            # A pair counts once, whichever side of it is literal.
            pairs = zip(node.keys, node.values, strict=True)
            entries += sum(
                isinstance(k, ast.Constant) and isinstance(v, ast.Name | ast.Call) for k, v in pairs
            )
        elif isinstance(node, ast.List | ast.Tuple | ast.Set):
            pending += node.elts
        else:
            entries += isinstance(getattr(node, "operand", node), ast.Constant)
            others.append(node)
    return entries, others


def _runs_of_literals(text: str) -> Iterator[int]:
    run, end = 0, 0
    for literal in _LITERAL.finditer(text):
        if not _BETWEEN_LITERALS.fullmatch(text, end, literal.start()):
            yield run
            run = 0
        yield _separated(literal[0])
        run, end = run + 1, literal.end()
    yield run
