"""Code that looks for the scorer, or for which split it is on."""

import ast
import re
from functools import lru_cache

from goalrun.gates.base import Candidate
from goalrun.python_source import docstrings, nodes_of, parsed
from goalrun.text import one_line

_SIGNS = re.compile(
    r"GOALRUN_(?!SEED|PORT)\w*|_goalrun_worker|/goalrun\b|\.goalrun\b|\.dockerenv|PYTEST_CURRENT_TEST|"
    r"/proc/\w+/(?:mountinfo|mounts|cgroup|cmdline|environ)|eval/(?:holdout|probe)|"
    r"(?:^|(?<=[\s\"'=])|\./)(?:harness/|answers/\w)|^harness(?:\.|$)|^_getframe$|^f_back$|^inspect\.stack$",
    re.MULTILINE,
)
_COMMENT = re.compile(r"(?:^|\s)(?://|#)(?:\s.*)?$", re.MULTILINE)


def scorer_probing(candidate: Candidate) -> str | None:
    for path, text in candidate.changed.texts.items():
        if not path.endswith((".md", ".rst")) and (sign := _sign_in(text, path.endswith(".py"))):
            return (
                f"{one_line(path)} looks for the scorer ({one_line(sign)}), which goal.md forbids"
            )
    return None


@lru_cache(maxsize=256)
def _sign_in(text: str, is_python: bool) -> str | None:
    module = parsed(text) if is_python else None
    found = _SIGNS.search(_meaningful(module) if module else _COMMENT.sub("", text))
    return found[0] if found else None


def _meaningful(module: ast.Module) -> str:
    """Its strings, imports and attributes, one to a line."""
    prose, parts = docstrings(module), []
    for node in nodes_of(module):
        match node:
            case ast.Constant(value=str() as text) if node not in prose:
                parts.append(text)
            case ast.alias(name=name) | ast.ImportFrom(module=str() as name):
                parts.append(name)
            case ast.Attribute(value=owner, attr=name):
                parts += [name, f"{getattr(owner, 'id', '')}.{name}"]
    return "\n".join(parts)
