"""An eval's JSON, JSON Lines and CSV files as plain values, and back."""

import csv
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

_LINES = (".jsonl", ".ndjson")
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
# Decimals, so that an amount is written back exactly as it was meant.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode


class UnreadableError(Exception):
    pass


@dataclass
class DataFile:
    suffix: str
    content: Any  # for JSON Lines and CSV, a list of records
    columns: list[str]  # a CSV file's header


def is_structured(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in (".json", *_LINES, *_DELIMITERS)


def read(path: Path) -> DataFile:
    suffix = path.suffix.lower()
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            if suffix in _DELIMITERS:
                return _table(suffix, list(csv.reader(file, delimiter=_DELIMITERS[suffix])))
            if suffix in _LINES:
                return DataFile(suffix, [_decode(line) for line in file if line.strip()], [])
            return DataFile(suffix, _decode(file.read()), [])
    except (UnicodeDecodeError, msgspec.DecodeError, csv.Error, RecursionError) as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
        raise UnreadableError(reason) from None


def _table(suffix: str, rows: list[list[str]]) -> DataFile:
    header, *records = [row for row in rows if "".join(row).strip()] or [[]]
    if len(header) == 1 and any(mark in header[0] for mark in ";\t|"):
        raise UnreadableError("its columns are not separated by commas, as those of a .csv must be")
    if len(set(header)) < len(header) or any(len(row) != len(header) for row in records):
        raise UnreadableError("its first line must name each column once, and each row fill them")
    return DataFile(suffix, [dict(zip(header, row, strict=True)) for row in records], header)


def write(file: DataFile, roomy: bool) -> bytes:
    """`roomy` indents JSON and quotes every CSV field."""
    if file.suffix in _DELIMITERS:
        text = io.StringIO()
        writer = csv.writer(
            text,
            delimiter=_DELIMITERS[file.suffix],
            quoting=csv.QUOTE_ALL if roomy else csv.QUOTE_MINIMAL,
            lineterminator="\n",
        )
        writer.writerows(
            [file.columns, *([row[it] for it in file.columns] for row in file.content)]
        )
        return text.getvalue().encode()
    records, indent = (file.content, 0) if file.suffix in _LINES else ([file.content], 3)
    return b"".join(
        msgspec.json.format(_encode(it), indent=indent if roomy else -1) + b"\n" for it in records
    )


def fields(content: Any) -> Iterator[tuple[str, Any]]:
    """Every single value, with the name of the nearest field above it."""
    pending = [("", content)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(name, item) for item in value]
        else:
            yield name, value
