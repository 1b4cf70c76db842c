"""Plain data as bytes: the only thing that crosses the wall.

Decoding builds built-in values and numeric arrays and nothing else, so no code or object with
behaviour of its own can arrive, whatever the other side sends.
"""

from __future__ import annotations

import itertools
import math
import struct
import sys
from typing import Any, BinaryIO

MAX_BYTES = 256 * 2**20
MAX_DEPTH = 64

_COUNT = struct.Struct("<I")
_INT = struct.Struct("<q")
_FLOAT = struct.Struct("<d")
_COMPLEX = struct.Struct("<dd")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}
_COLLECTIONS = {b"l": list, b"t": tuple, b"e": set, b"z": frozenset}
_ARRAY_KINDS = "biufcSUmM"


class WireError(Exception):
    """The value is not plain data, is past a limit, or was not encoded by this module."""


def encode(value: object) -> bytes:
    """One message, with its length in front."""
    parts = [b""]
    _put(value, parts, 0)
    size = sum(map(len, parts))
    _check_size(size)
    parts[0] = _COUNT.pack(size)
    return b"".join(parts)


def receive(stream: BinaryIO) -> Any:
    """The next message. Raises EOFError when the other side has gone."""
    (size,) = _COUNT.unpack(_read(stream, _COUNT.size))
    _check_size(size)
    body = _read(stream, size)
    try:
        value, end = _take(body, 0, 0)
    except (struct.error, ValueError, IndexError, TypeError, OverflowError, ImportError) as error:
        raise WireError(f"a message could not be decoded ({type(error).__name__})") from None
    if end != size:
        raise WireError("a message has the wrong length")
    return value


def _read(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise WireError(f"a value is over the limit of {MAX_BYTES // 2**20} MiB for one call")


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise WireError(f"a value is nested more than {MAX_DEPTH} deep")


def _put_bytes(tag: bytes, data: bytes, parts: list[bytes]) -> None:
    _check_size(len(data))
    parts += (tag, _COUNT.pack(len(data)), data)


def _put(value: Any, parts: list[bytes], depth: int) -> None:
    numpy = sys.modules.get("numpy")
    if value is None:
        parts.append(b"N")
    elif numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        _put_array(value, numpy, parts, depth)
    elif isinstance(value, bool):
        parts.append(b"T" if value else b"F")
    elif isinstance(value, int):
        if -(2**63) <= value < 2**63:
            parts += (b"i", _INT.pack(value))
        else:
            data = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
            _put_bytes(b"I", data, parts)
    elif isinstance(value, float):
        parts += (b"f", _FLOAT.pack(value))
    elif isinstance(value, str):
        _put_bytes(b"s", value.encode("utf-8", "surrogatepass"), parts)
    elif isinstance(value, (bytes, bytearray)):
        _put_bytes(b"b", bytes(value), parts)
    elif isinstance(value, complex):
        parts += (b"c", _COMPLEX.pack(value.real, value.imag))
    elif type(value) is list and len(value) > 3 and _put_alike(value, numpy, parts, depth):
        pass
    elif isinstance(value, dict):
        _put_items(b"d", [part for pair in value.items() for part in pair], parts, depth)
    else:
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                _put_items(tag, value, parts, depth)
                return
        raise WireError(
            f"a {type(value).__name__} cannot cross the wall: use numbers, strings, bytes, "
            "lists, tuples, sets, dicts and numpy arrays"
        )


def _put_items(tag: bytes, items: Any, parts: list[bytes], depth: int) -> None:
    _check_depth(depth)
    parts += (tag, _COUNT.pack(len(items)))
    for item in items:
        _put(item, parts, depth + 1)


def _put_alike(items: list[Any], numpy: Any, parts: list[bytes], depth: int) -> bool:
    """A list of floats, of small integers or of like vectors goes as one block: far quicker."""
    kinds = set(map(type, items))
    if kinds == {float}:
        _put_bytes(b"D", struct.pack(f"<{len(items)}d", *items), parts)
    elif kinds == {int} and min(items) >= -(2**63) and max(items) < 2**63:
        _put_bytes(b"Q", struct.pack(f"<{len(items)}q", *items), parts)
    elif numpy and kinds == {numpy.ndarray}:
        if {(item.dtype, item.ndim) for item in items} != {(items[0].dtype, 1)}:
            return False
        lengths = list(map(len, items))
        _check_size(sum(lengths) * items[0].itemsize)
        _put_bytes(b"V", struct.pack(f"<{len(items)}q", *lengths), parts)
        _put_array(numpy.concatenate(items, dtype=items[0].dtype), numpy, parts, depth)
    else:
        return False
    return True


def _put_array(value: Any, numpy: Any, parts: list[bytes], depth: int) -> None:
    if isinstance(value, (str, bytes)):  # numpy's string scalars
        _put(value.item(), parts, depth)  # type: ignore[union-attr]
        return
    if value.dtype.kind not in _ARRAY_KINDS or hasattr(value, "mask"):
        raise WireError(
            "object, structured and masked arrays cannot cross the wall: use a plain array"
        )
    _check_size(value.nbytes)
    _put_bytes(b"a" if isinstance(value, numpy.ndarray) else b"g", value.dtype.str.encode(), parts)
    parts += (struct.pack(f"<I{value.ndim}I", value.ndim, *value.shape), value.tobytes())


def _take(data: bytes, at: int, depth: int) -> tuple[Any, int]:
    tag = data[at : at + 1]
    at += 1
    if tag == b"i":
        return _INT.unpack_from(data, at)[0], at + 8
    if tag == b"f":
        return _FLOAT.unpack_from(data, at)[0], at + 8
    if tag in _CONSTANTS:
        return _CONSTANTS[tag], at
    if tag == b"c":
        return complex(*_COMPLEX.unpack_from(data, at)), at + 16
    (count,) = _COUNT.unpack_from(data, at)
    at += 4
    if count > len(data) - at:
        raise WireError("a message is cut short")
    if tag in _COLLECTIONS or tag == b"d":
        _check_depth(depth)
        items = []
        for _ in range(count):
            item, at = _take(data, at, depth + 1)
            items.append(item)
        if tag == b"d":
            return dict(zip(items[::2], items[1::2])), at
        return _COLLECTIONS[tag](items), at
    body, at = data[at : at + count], at + count
    if tag == b"s":
        return body.decode("utf-8", "surrogatepass"), at
    if tag == b"b":
        return body, at
    if tag == b"I":
        return int.from_bytes(body, "little", signed=True), at
    if tag in (b"D", b"Q"):
        return list(struct.unpack(f"<{count // 8}{tag.lower().decode()}", body)), at
    if tag == b"V" and data[at : at + 1] == b"a":
        joined, at = _take(data, at, depth)
        ends = [0, *itertools.accumulate(struct.unpack(f"<{count // 8}q", body))]
        return [joined[start:end] for start, end in zip(ends, ends[1:])], at
    if tag in (b"a", b"g"):
        array, at = _take_array(body, data, at)
        return (array if tag == b"a" else array[()]), at
    raise WireError("a message holds an unknown kind of value")


def _take_array(dtype_name: bytes, data: bytes, at: int) -> tuple[Any, int]:
    import numpy

    # Checked first: numpy's parser accepts far more than these, including Python expressions.
    if not (
        dtype_name[1:2].decode() in _ARRAY_KINDS
        and dtype_name[:1] in b"<>|"
        and dtype_name[2:].translate(None, b"[]").isalnum()
    ):
        raise WireError("an array has a type that cannot cross the wall")
    dtype = numpy.dtype(dtype_name.decode())
    (rank,) = _COUNT.unpack_from(data, at)
    shape = struct.unpack_from(f"<{rank}I", data, at + 4)
    _check_depth(rank)
    at += 4 + 4 * rank
    array = numpy.frombuffer(data, dtype, math.prod(shape), at).reshape(shape).copy()
    return array, at + array.nbytes
