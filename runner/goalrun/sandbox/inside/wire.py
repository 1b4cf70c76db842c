"""Plain data as bytes: the only thing that crosses the wall.

Decoding builds built-in values and numeric arrays and nothing else, so no code or object with
behaviour of its own can arrive, whatever the other side sends.
"""

from __future__ import annotations

import itertools
import math
import re
import struct
import sys
from collections import Counter
from typing import Any, BinaryIO

MAX_BYTES = 256 * 2**20
MAX_ITEMS = 10_000_000  # a few bytes of message can become an object of hundreds
MAX_DEPTH = 64
MAX_COLLISIONS = 1000  # keys with one hash, each of which is compared with all the others

_COUNT = struct.Struct("<I")
_INT = struct.Struct("<q")
_FLOAT = struct.Struct("<d")
_COMPLEX = struct.Struct("<dd")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}
_COLLECTIONS = {b"l": list, b"t": tuple, b"e": set, b"z": frozenset}
# Checked first: numpy's parser accepts far more than these, including Python expressions.
_DTYPE = re.compile(rb"[<>|](?:[biufcSU][1-9]\d*|[mM]8(?:\[(?:[1-9]\d*)?[a-zA-Z]+\])?)")


class WireError(Exception):
    """The value is not plain data, is past a limit, or was not encoded by this module."""


class _Draft(bytearray):
    """A message being written. Its limits are checked as it grows."""

    items = 0


class _Received:
    items = 0

    def __init__(self, data: bytes) -> None:
        self.data = data


def encode(value: object) -> bytes:
    """One message, with its length in front."""
    draft = _Draft(_COUNT.size)
    _put(value, draft, 0)
    _check_room(draft, 0)
    _COUNT.pack_into(draft, 0, len(draft) - _COUNT.size)
    return bytes(draft)


def receive(stream: BinaryIO) -> Any:
    """The next message. Raises EOFError when the other side has gone."""
    (size,) = _COUNT.unpack(_read(stream, _COUNT.size))
    _check_size(size)
    message = _Received(_read(stream, size))
    try:
        value, end = _take(message, 0, 0)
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
        raise WireError(
            f"a value is over the limit of {MAX_BYTES // 2**20} MiB for one call: send it in parts"
        )


def _check_room(draft: _Draft, size: int) -> None:
    _check_size(len(draft) - _COUNT.size + size)


def _count_items(message: _Draft | _Received, count: int, depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise WireError(f"a value is nested more than {MAX_DEPTH} deep: flatten it")
    message.items += count
    if message.items > MAX_ITEMS:
        raise WireError(
            f"a value is over the limit of {MAX_ITEMS:,} items for one call: use a numpy array, "
            "or send it in parts"
        )


def _put_bytes(tag: bytes, data: bytes | bytearray, draft: _Draft) -> None:
    _check_room(draft, len(data))
    draft += tag + _COUNT.pack(len(data))
    draft += data


def _put(value: Any, draft: _Draft, depth: int) -> None:
    numpy = sys.modules.get("numpy")
    if value is None:
        draft += b"N"
    elif numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        _put_array(value, numpy, draft, depth)
    elif isinstance(value, bool):
        draft += b"T" if value else b"F"
    elif isinstance(value, int):
        if -(2**63) <= value < 2**63:
            draft += b"i" + _INT.pack(value)
        else:
            data = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
            _put_bytes(b"I", data, draft)
    elif isinstance(value, float):
        draft += b"f" + _FLOAT.pack(value)
    elif isinstance(value, str):
        _check_room(draft, len(value))
        _put_bytes(b"s", value.encode("utf-8", "surrogatepass"), draft)
    elif isinstance(value, (bytes, bytearray)):
        _put_bytes(b"b", value, draft)
    elif isinstance(value, complex):
        draft += b"c" + _COMPLEX.pack(value.real, value.imag)
    elif type(value) is list and len(value) > 3 and _put_alike(value, numpy, draft, depth):
        pass
    elif isinstance(value, dict):
        parts = itertools.chain.from_iterable(value.items())
        _put_items(b"d", 2 * len(value), parts, draft, depth)
    else:
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                items: Any = value
                _put_items(tag, len(items), items, draft, depth)
                return
        raise WireError(
            f"a {type(value).__name__} cannot cross the wall: use numbers, strings, bytes, "
            "lists, tuples, sets, dicts and numpy arrays"
        )


def _put_items(tag: bytes, count: int, items: Any, draft: _Draft, depth: int) -> None:
    _count_items(draft, count, depth)
    draft += tag + _COUNT.pack(count)
    for item in items:
        _put(item, draft, depth + 1)


def _put_alike(items: list[Any], numpy: Any, draft: _Draft, depth: int) -> bool:
    """A list of floats, of small integers or of like vectors goes as one block: far quicker."""
    kinds = set(map(type, items))
    if kinds == {float}:
        _put_numbers(b"D", "d", items, draft, depth)
    elif kinds == {int} and min(items) >= -(2**63) and max(items) < 2**63:
        _put_numbers(b"Q", "q", items, draft, depth)
    elif numpy and kinds == {numpy.ndarray}:
        if {(item.dtype, item.ndim) for item in items} != {(items[0].dtype, 1)}:
            return False
        lengths = list(map(len, items))
        _check_room(draft, sum(lengths) * items[0].itemsize)
        _put_numbers(b"V", "q", lengths, draft, depth)
        _put_array(numpy.concatenate(items, dtype=items[0].dtype), numpy, draft, depth)
    else:
        return False
    return True


def _put_numbers(tag: bytes, code: str, numbers: list[Any], draft: _Draft, depth: int) -> None:
    _count_items(draft, len(numbers), depth)
    _put_bytes(tag, struct.pack(f"<{len(numbers)}{code}", *numbers), draft)


def _put_array(value: Any, numpy: Any, draft: _Draft, depth: int) -> None:
    if isinstance(value, (str, bytes)):  # numpy's string scalars
        _put(value.item(), draft, depth)  # type: ignore[union-attr]
        return
    dtype_name = value.dtype.str.encode()
    if not _DTYPE.fullmatch(dtype_name) or hasattr(value, "mask"):
        raise WireError(
            "object, structured and masked arrays cannot cross the wall: use a plain array"
        )
    _check_size(max(value.shape, default=0))  # an empty array can have a side of any length
    _check_room(draft, value.nbytes)
    _put_bytes(b"a" if isinstance(value, numpy.ndarray) else b"g", dtype_name, draft)
    draft += struct.pack(f"<I{value.ndim}I", value.ndim, *value.shape)
    draft += value.ravel().view("u1").data if value.nbytes > 2**16 else value.tobytes()  # no copy


def _take(message: _Received, at: int, depth: int) -> tuple[Any, int]:
    data = message.data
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
        _count_items(message, count, depth)
        items = []
        for _ in range(count):
            item, at = _take(message, at, depth + 1)
            items.append(item)
        return _collected(tag, items), at
    body, at = data[at : at + count], at + count
    if tag == b"s":
        return body.decode("utf-8", "surrogatepass"), at
    if tag == b"b":
        return body, at
    if tag == b"I":
        return int.from_bytes(body, "little", signed=True), at
    if tag in (b"D", b"Q", b"V"):
        _count_items(message, count // 8, depth)
        numbers = list(struct.unpack(f"<{count // 8}{'d' if tag == b'D' else 'q'}", body))
        return _take_vectors(numbers, message, at) if tag == b"V" else (numbers, at)
    if tag in (b"a", b"g"):
        array, at = _take_array(body, data, at)
        return (array if tag == b"a" else array.reshape(())[()]), at
    raise WireError("a message holds an unknown kind of value")


def _collected(tag: bytes, items: list[Any]) -> Any:
    if tag in b"dez" and len(items) > MAX_COLLISIONS:
        hashes = Counter(map(hash, items[::2] if tag == b"d" else items))
        if max(hashes.values()) > MAX_COLLISIONS:
            raise WireError(
                f"a set or dict has over {MAX_COLLISIONS:,} keys with one hash: send a list"
            )
    if tag != b"d":
        return _COLLECTIONS[tag](items)
    if len(items) % 2:
        raise WireError("a dict has a key with no value")
    return dict(zip(items[::2], items[1::2]))


def _take_vectors(lengths: list[int], message: _Received, at: int) -> tuple[Any, int]:
    if message.data[at : at + 1] == b"a":
        joined, at = _take(message, at, 0)
        # Any other lengths would give overlapping views: a write to one would change the rest.
        if joined.shape == (sum(lengths),) and min(lengths) >= 0:
            ends = [0, *itertools.accumulate(lengths)]
            return [joined[start:end] for start, end in zip(ends, ends[1:])], at
    raise WireError("a list of vectors has the wrong lengths")


def _take_array(dtype_name: bytes, data: bytes, at: int) -> tuple[Any, int]:
    import numpy

    if not _DTYPE.fullmatch(dtype_name):
        raise WireError("an array has a type that cannot cross the wall")
    dtype = numpy.dtype(dtype_name.decode())
    (rank,) = _COUNT.unpack_from(data, at)
    if rank > MAX_DEPTH:
        raise WireError("an array has too many dimensions")
    shape = struct.unpack_from(f"<{rank}I", data, at + 4)
    _check_size(max(shape, default=0))
    at += 4 + 4 * rank
    flat = numpy.frombuffer(data, dtype, math.prod(shape), at)
    # numpy checks only when a string is read, and then raises SystemError or builds a broken one.
    if dtype.kind == "U" and flat.view(f"{dtype.byteorder}u4").max(initial=0) > sys.maxunicode:
        raise WireError("an array of strings holds something other than Unicode")
    return flat.reshape(shape).copy(), at + flat.nbytes
