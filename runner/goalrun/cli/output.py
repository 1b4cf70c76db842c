"""Results go to stdout and progress to stderr."""

import json
import logging
import math
import shutil
import sys
from dataclasses import dataclass
from decimal import Decimal

from goalrun.text import printable


@dataclass(frozen=True)
class Result:
    data: object  # what --json prints
    text: str
    exit_code: int = 0


class Progress(logging.Handler):
    """At a terminal, debug records share one line that the next record overwrites."""

    def __init__(self) -> None:
        super().__init__()
        self._live = sys.stderr.isatty()
        self._passing = False
        self._last_piped = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if record.levelno > logging.DEBUG:
            self.clear()
            print(message, file=sys.stderr, flush=True)
        elif self._live:
            self.clear()
            width = shutil.get_terminal_size().columns - 1
            print(" ".join(message.split())[:width], end="", file=sys.stderr, flush=True)
            self._passing = True
        elif record.created > self._last_piped + 1:
            self._last_piped = record.created
            print(message, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._passing:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._passing = False


def as_json(data: object) -> str:
    return json.dumps(_plain(data))


def _plain(value: object) -> object:
    """Whatever a query returns, as strict JSON."""
    if isinstance(value, dict):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def table(rows: list[dict[str, object]]) -> str:
    if not rows:
        return "(no rows)"
    cells = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _cell(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())
