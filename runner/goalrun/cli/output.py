"""Results go to stdout and progress to stderr."""

import csv
import io
import json
import logging
import math
import os
import shutil
import sys
import time
from collections import deque
from dataclasses import dataclass
from decimal import Decimal
from typing import TextIO

from goalrun.text import printable

_PACE = " · %s"  # ends a message whose last argument is the campaign's `Pace`


@dataclass(frozen=True)
class Result:
    data: object  # what --json prints
    text: str
    exit_code: int = 0


def abandon(stream: TextIO) -> None:
    """Or Python would fail again on what is buffered, as it exits."""
    os.dup2(nowhere := os.open(os.devnull, os.O_WRONLY), stream.fileno())
    os.close(nowhere)


def tell(text: str) -> None:
    """A closed terminal or a full log must not end the night's work."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


class Progress(logging.Handler):
    """At a terminal, debug records share one line that the next record overwrites."""

    def __init__(self) -> None:
        super().__init__()
        self._live = sys.stderr.isatty()
        self._passing = False
        self._last_shown = 0.0
        self._pace: object = None
        self.recent: deque[str] = deque(maxlen=500)

    def emit(self, record: logging.LogRecord) -> None:
        is_passing = record.levelno <= logging.DEBUG
        has_pace = str(record.msg).endswith(_PACE)
        if has_pace and isinstance(record.args, tuple):
            self._pace = record.args[-1]
        is_hidden = self._live and not self._passing
        if (
            is_passing
            and not is_hidden
            and record.created < self._last_shown + (0.1 if self._live else 1)
        ):
            return
        message = printable(record.getMessage())
        if is_passing and self._pace and not has_pace:
            message += printable(_PACE % self._pace)  # it stays in view while a model thinks
        self._last_shown = record.created if is_passing else self._last_shown
        if not is_passing:
            self.recent.append(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}")
            self.clear()
            tell(f"{message}\n")
        elif self._live:
            self.clear()
            width = shutil.get_terminal_size().columns - 1
            line = " ".join(message.split())
            if has_pace and len(line) > width:
                line = printable(str(self._pace))
            tell(line[:width])
            self._passing = True
        else:
            tell(f"{message}\n")

    def clear(self) -> None:
        if self._passing:
            tell("\r\x1b[K")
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


def as_csv(rows: list[dict[str, object]]) -> str:
    text = io.StringIO()
    cells = [list(rows[0]), *(row.values() for row in rows)] if rows else []
    csv.writer(text, lineterminator="\n").writerows([map(_inert_cell, row) for row in cells])
    return text.getvalue().removesuffix("\n")


def _inert_cell(value: object) -> object:
    """A spreadsheet would take text that begins with one of these for a formula."""
    if isinstance(value, dict | list):
        return as_json(value)
    is_formula = isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{value}" if is_formula else value


def _cell(value: object) -> str:
    return "" if value is None else " ".join(str(value).split())
