"""Lists that may grow without end, because only the pages in use are in memory."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, overload
from weakref import WeakValueDictionary

from msgspec import Struct

PAGE = 256
_MOST_HELD = 24  # pages

Item = TypeVar("Item", bound=Struct | bytes)


class Paged(Sequence[Item]):
    """Append-only. An item stays the same object for as long as anything refers to it."""

    def __init__(self, length: int = 0) -> None:
        self.load: Callable[[int], list[Item]] | None = None
        self._length = self._stored = length
        self._pages: dict[int, list[Item]] = {}
        self._in_use = WeakValueDictionary[int, Item]()
        self._loading = threading.RLock()

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        if isinstance(index, slice):
            start, stop, step = index.indices(self._length)
            assert step == 1
            return list(self.between(start, stop))
        if not -self._length <= index < self._length:
            raise IndexError(index)
        number, place = divmod(index % self._length, PAGE)
        return (self._pages.get(number) or self._page(number))[place]

    def __iter__(self) -> Iterator[Item]:
        return self.between(0)

    def between(self, start: int, stop: int | None = None) -> Iterator[Item]:
        """A slice that holds one page at a time."""
        stop = self._length if stop is None else stop
        for first in range(start - start % PAGE, stop, PAGE) if start < stop else ():
            yield from self._page(first // PAGE)[max(0, start - first) : stop - first]

    def append(self, item: Item) -> None:
        number, place = divmod(self._length, PAGE)
        if place:
            self._page(number).append(item)
        else:
            with self._loading:
                self._pages[number] = [item]
        self._length += 1

    def unstored(self) -> Iterator[tuple[int, list[Item]]]:
        """Each page that has grown since `mark_stored`, with its number."""
        if self._stored < self._length:
            for number in range(self._stored // PAGE, (self._length - 1) // PAGE + 1):
                yield number, self._page(number)

    def mark_stored(self, count: int) -> None:
        """`load` can now give that many items, so their pages need not be held."""
        with self._loading:
            self._stored = min(count, self._length)
            self._make_room()

    def _page(self, number: int) -> list[Item]:
        if page := self._pages.get(number):
            return page
        with self._loading:
            if number not in self._pages:
                assert self.load
                self._make_room()
                # Another process may have stored more than this one has heard of.
                items = self.load(number)[: self._length - number * PAGE]
                if self._in_use:
                    places = enumerate(items, number * PAGE)
                    items = [self._in_use.get(place, it) for place, it in places]
                self._pages[number] = items
            return self._pages[number]

    def _make_room(self) -> None:
        for number in [it for it in self._pages if it < self._stored // PAGE][:-_MOST_HELD]:
            page = self._pages.pop(number)
            if isinstance(page[0], Struct):
                self._in_use.update(enumerate(page, number * PAGE))


class Lookup:
    """Numbers filed under names, at 20 bytes each. Nothing is read until something is looked up."""

    def __init__(self, records: Paged[bytes]) -> None:
        self._records = records
        self._buckets: dict[int, bytearray] = defaultdict(bytearray)
        self._bucketed = 0

    def file(self, name: str, number: int) -> None:
        self._records.append(_key(name) + number.to_bytes(4))

    def find(self, name: str, latest: bool = False) -> int | None:
        if self._bucketed < (count := len(self._records)):
            for record in self._records.between(self._bucketed, count):
                self._buckets[_bucket_of(record)] += record
            self._bucketed = count
        key = _key(name)
        bucket = self._buckets[_bucket_of(key)]
        end = (bucket.rfind if latest else bucket.find)(key) + len(key)
        return int.from_bytes(bucket[end : end + 4]) if end >= len(key) else None


def _key(name: str) -> bytes:
    return hashlib.blake2b(name.encode(), digest_size=16).digest()


def _bucket_of(key: bytes) -> int:
    return key[0] << 4 | key[1] >> 4
