"""Text that people, solutions and models wrote."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from goalrun.errors import UsageError

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SIZE_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def read_document(path: Path, max_bytes: int) -> str:
    if path.stat().st_size > max_bytes:
        raise UsageError(f"{path.name} is over the limit of {show_size(max_bytes)}. Shorten it.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(f"{path.name}:{line}: this is not UTF-8 text. Save it as UTF-8.") from None


def printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def clip(text: str, limit: int) -> str:
    """Keeps both ends: a message starts with its cause and a traceback ends with it."""
    if len(text) <= limit:
        return text
    kept = (limit - 3) // 2
    return f"{text[:kept]} … {text[-kept:]}"


def one_line(text: str, limit: int = 200) -> str:
    return clip(" ".join(printable(text).split()), limit)


def inert(text: str) -> str:
    """One line that Markdown shows as it was written."""
    return re.sub(r"[\\`*\[\]<>&~|$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text, 600))


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that the text cannot close."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def some(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def nearest(name: str, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(name, list(valid), n=1, cutoff=0)[0]


def parse_size(text: str) -> int:
    """`2GiB`, `20 KB`, `512 bytes`."""
    match = re.fullmatch(r"(-?[\d.]+(?:e-?\d+)?) ?([kmgt]i?)?(?:b|bytes?)?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size")
    return int(min(float(match[1]) * _SIZE_UNITS[match[2] or ""], 2**62))


def show_size(size: int) -> str:
    for unit in ("Gi", "Mi", "Ki"):
        if size >= _SIZE_UNITS[unit.lower()]:
            return f"{size / _SIZE_UNITS[unit.lower()]:.4g} {unit}B"
    return f"{size} bytes"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
