"""A solution's size and canonical form, kept up to date from the files that a trial changed."""

import ast
import hashlib
import re
from dataclasses import dataclass

from goalrun.file_cache import per_file
from goalrun.python_source import FUNCTIONS, docstrings, nodes_of, parsed
from goalrun.storage.snapshots import File, Snapshot

COMMENT = re.compile(r"^[^\S\n]*(?://|# ).*$", re.MULTILINE)
_CHARACTERS_PER_NODE = 4
_ANNOTATED: dict[type, str] = dict.fromkeys(FUNCTIONS, "returns")
_ANNOTATED |= dict.fromkeys((ast.arg, ast.AnnAssign), "annotation")
_BINDS_BY_STRING = (ast.Global, ast.Nonlocal, ast.ClassDef)


@dataclass(frozen=True)
class Genome:
    complexity: int = 0  # Python's expression nodes, and a node for every few other characters
    form: str = "0"


def genome_of(
    solution: Snapshot, parent: Snapshot | None = None, of_parent: Genome | None = None
) -> Genome:
    """Both parts are sums over the files, so only those that differ from the parent's are read."""
    parent, of_parent = parent or Snapshot({}), of_parent or Genome()
    complexity, form = of_parent.complexity, int(of_parent.form, 16)
    for sign, files in ((1, solution.without(parent)), (-1, parent.without(solution))):
        for path, file in files.files.items():
            size, digest = _of_file(path, file)
            complexity, form = complexity + sign * size, form + sign * digest
    return Genome(complexity, f"{form % 2**80:x}")


@per_file
def _of_file(path: str, file: File) -> tuple[int, int]:
    if file.text is None:
        size, form = len(file.data) // _CHARACTERS_PER_NODE, file.checksum
    elif path.endswith(".py") and (module := parsed(file.text)):
        size, form = _size(module), repr(_canonical(module))
    else:
        size = len("".join(COMMENT.sub("", file.text).split())) // _CHARACTERS_PER_NODE
        form = "\n".join(line.rstrip() for line in file.text.rstrip().split("\n"))
    named = f"{path!a} {file.kind} {form}".encode()
    return size, int.from_bytes(hashlib.sha256(named).digest()[:10])


def _size(module: ast.Module) -> int:
    """Docstrings and annotations are free, so that no tie is won by deleting them."""
    nodes, free = nodes_of(module), set[ast.AST](docstrings(module))
    for node in nodes:
        if type(node) in _ANNOTATED and (hint := getattr(node, _ANNOTATED[type(node)])):
            free.update(nodes_of(hint))
    size = 0
    for node in nodes:
        if isinstance(node, ast.expr) and node not in free:
            size += not (type(node) is ast.UnaryOp and type(node.operand) is ast.Constant)  # -1
            if type(node) is ast.Constant and isinstance(node.value, str | bytes):
                size += len(node.value) // _CHARACTERS_PER_NODE
    return size


def _canonical(module: ast.Module) -> list[object]:
    """The tree without docstrings, with its locals numbered and with `x * 2` spelt `2 * x`."""
    prose, numbered = docstrings(module), _locals(module)
    form: list[object] = []
    pending: list[object] = [module]
    for part in pending:
        if type(part) is ast.BinOp:
            form.append(f"BinOp {type(part.op).__name__}")
            pending += (part.right, part.left) if _commutes(part) else (part.left, part.right)
        elif type(part) is ast.Name:
            form.append([numbered.get(part.id, part.id)])
        elif type(part) is ast.Constant:
            form.append((hex(part.value), 0) if type(part.value) is int else (part.value,))
        elif isinstance(part, ast.AST):
            form.append(type(part).__name__)
            pending += [getattr(part, name, None) for name in part._fields]
        elif type(part) is list:
            kept = [it for it in part if not (type(it) is ast.Expr and it.value in prose)]
            form.append(len(kept))
            pending += kept
        else:
            form.append({part})
    return form


def _commutes(node: ast.BinOp) -> bool:
    """Only with a number: between strings, lists or matrices the order matters."""
    is_number = isinstance(node.right, ast.Constant) and type(node.right.value) in (int, float)
    return is_number and isinstance(node.op, ast.Add | ast.Mult)


def _locals(module: ast.Module) -> dict[str, int]:
    """Names that only the function which assigns them can know. A caller may use any other."""
    nodes = nodes_of(module)
    assigns = any(type(it) is ast.Name and type(it.ctx) is ast.Store for it in nodes)
    if not assigns or any(isinstance(it, _BINDS_BY_STRING) for it in nodes):
        return {}
    assigned: dict[str, None] = {}
    public: set[object] = set()
    for statement in module.body:
        if not isinstance(statement, ast.FunctionDef):
            public |= {_name_in(node) for node in nodes_of(statement)}
            continue
        own, read = dict[str, None](), set[str]()
        for node in nodes_of(statement):
            if not isinstance(node, ast.Name):
                public.add(_name_in(node))
            elif isinstance(node.ctx, ast.Store):
                own[node.id] = None
            else:
                read.add(node.id)
        assigned |= own
        public |= read - own.keys()
    return {name: index for index, name in enumerate(it for it in assigned if it not in public)}


def _name_in(node: ast.AST) -> object:
    members = vars(node)
    return members.get("id") or members.get("arg") or members.get("asname") or members.get("name")
