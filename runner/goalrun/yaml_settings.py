"""YAML checked against a JSON Schema, with errors that give the line."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from goalrun.errors import UsageError
from goalrun.text import nearest, one_line

SCHEMAS = Path(__file__).parent / "schemas"


@dataclass(frozen=True)
class Setting:
    name: str  # dotted
    value: Any
    line: int


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few lines of aliases can expand to gigabytes.
        if self.check_event(yaml.AliasEvent):
            mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=mark)
        node = super().compose_node(parent, index)
        # YAML 1.1 takes the key `on` for true, and the time 8:00:00 for a number.
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        if isinstance(node, yaml.ScalarNode) and (
            (is_key and node.value == "on") or re.fullmatch(r"\d+(:\d+)+", node.value)
        ):
            node.tag = "tag:yaml.org,2002:str"
        if isinstance(node, yaml.ScalarNode) and not node.style:  # its quotes may have been curled
            node.value = re.sub(r"\A[“‘]([^“”‘’]*)[”’]\Z", r"\1", node.value)
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep)
        except (LookupError, AttributeError, OverflowError):
            problem = "a value cannot be read as its type"
        else:
            if isinstance(value, int) and value.bit_length() > 63:
                problem = "a whole number is past 64 bits"
            elif isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
                problem = "an escape is not a character of text"
            else:
                return value
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


# YAML 1.1 takes 1e-3 for a string.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^\d+\.?\d*[eE][-+]?\d+$"), list("0123456789")
)


def read_settings(text: str, schema_name: str, file: str, first_line: int = 1) -> list[Setting]:
    """Every setting that is not itself a mapping."""
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return []
        lines = dict(_lines(node, "", file, first_line))
        values = loader.construct_document(node)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise UsageError(
            f"{file}:{first_line + (mark.line if mark else 0)}: this is not valid YAML "
            f"({getattr(error, 'problem', None) or error}). Write `name: value`, indent with "
            "spaces, and quote a value that holds a colon."
        ) from None
    if not isinstance(values, dict):
        raise UsageError(f"{file}:{first_line}: write each setting as `name: value`.")
    _validate(values, json.loads((SCHEMAS / schema_name).read_bytes()), lines, file, first_line)
    settings = [Setting(name, value, lines[name]) for name, value in _flatten(values, "")]
    for setting in settings:
        if isinstance(setting.value, float) and not math.isfinite(setting.value):
            raise UsageError(f"{file}:{setting.line}: `{setting.name}` must be a finite number.")
    return settings


def read_foreign(text: str, file: str) -> dict[str, Any]:
    """Another tool's settings, which no schema of ours describes."""
    try:
        values = yaml.load(text, _Loader) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UsageError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UsageError(f"{file}: write each setting as `name: value`.")
    return values


def _lines(node: yaml.Node, prefix: str, file: str, first: int) -> Iterator[tuple[str, int]]:
    if isinstance(node, yaml.MappingNode):
        seen: dict[str, int] = {}
        for key, value in node.value:
            name, line = f"{prefix}{key.value}", first + key.start_mark.line
            if name in seen:
                raise UsageError(
                    f"{file}:{line}: `{name}` is also set on line {seen[name]}. Keep one."
                )
            seen[name] = line
            yield name, line
            yield from _lines(value, f"{name}.", file, first)


def _flatten(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _names(schema: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, inner in schema.get("properties", {}).items():
        yield prefix + name
        yield from _names(inner.get("items", inner), f"{prefix}{name}.")


def _validate(values: Any, schema: Any, lines: dict[str, int], file: str, first: int) -> None:
    import jsonschema

    for error in jsonschema.Draft202012Validator(schema).iter_errors(values):
        path = [part for part in error.absolute_path if isinstance(part, str)]
        rules: Any = error.schema
        if error.validator == "additionalProperties":
            given: Any = error.instance
            unknown = str(next(key for key in given if key not in rules["properties"]))
            name = ".".join([*path, unknown])
            valid = nearest(name, _names(schema, ""))
            problem = f"`{one_line(name)}` is not a setting. The nearest is `{valid}`."
        else:
            name = ".".join(path)
            problem = f"`{name}`: {one_line(error.message, 400)}. {rules.get('description', '')}"
        line = lines.get(name) or lines.get(name.partition(".")[0], first)
        raise UsageError(f"{file}:{line}: {problem}".strip())
