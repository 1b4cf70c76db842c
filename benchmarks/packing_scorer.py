"""Scores a packing heuristic on many generated instances in a few milliseconds.

Asking item by item would take a crossing of the wall for each. This asks once, for every size and
room, and refuses a heuristic whose answer for one bin depends on the others. The packing is then the
one that asking item by item would give.
"""

import os

import numpy as np

LONGEST_SIDE_BY_SIDE = 250


def score(solution):
    with open("eval/dev/capacity") as file:
        capacity = int(file.read())
    groups = {
        length: np.fromfile(f"eval/dev/items/{length}", np.uint8).reshape(-1, int(length))
        for length in sorted(os.listdir("eval/dev/items"))
    }
    sizes = range(
        min(it.min() for it in groups.values()), max(it.max() for it in groups.values()) + 1
    )
    offered = [np.arange(size, capacity + 1.0) for size in sizes]
    answers = solution.priority.map(map(float, sizes), offered)
    ranks = np.full((capacity + 1, 256), 255, np.uint8)  # by size and room; 0 is the best
    orders = {}
    for size, rooms, answer in zip(sizes, offered, answers, strict=True):
        if np.shape(answer) != rooms.shape or not np.isfinite(answer).all():
            return {"failure": "priority() must return one finite number for each bin"}
        lowness = -np.asarray(answer, dtype=float)
        order = lowness.argsort()
        ranks[size, size : capacity + 1] = lowness[order].searchsorted(lowness)
        orders[size] = (order + size).tolist()
    # Every third room, with the empty bin that is always offered last.
    again = solution.priority.map(map(float, sizes[::7]), [it[::-3][::-1] for it in offered[::7]])
    if not all(map(np.array_equal, again, (it[::-3][::-1] for it in answers[::7]))):
        return {"failure": "a bin's priority must not depend on which other bins are open"}
    excess = {}
    for name, instances in groups.items():
        if instances.shape[1] <= LONGEST_SIDE_BY_SIDE:
            used = pack_side_by_side(capacity, instances, ranks)
        else:
            tables = list(map(bytes, ranks))
            used = sum(pack(capacity, bytes(it), orders, tables, sizes[0]) for it in instances)
        excess[name] = 100 * (used / np.ceil(instances.sum(axis=1) / capacity).sum() - 1)
    return {"categories": excess, "composite": sum(excess.values()) / len(excess)}


def pack_side_by_side(capacity, instances, ranks):
    rooms = np.full((len(instances), instances.shape[1] + 1), capacity, np.uint8)
    rows, width = np.arange(len(instances)), 1
    for items in instances.T:
        chosen = ranks.take(rooms[:, :width] + (items.astype(np.intp) << 8)[:, None]).argmin(axis=1)
        rooms[rows, chosen] -= items
        width += chosen.max() == width - 1
    return int((rooms < capacity).sum())


def pack(capacity, items, orders, ranks, smallest):
    """The oldest bin of the best rank takes each item. The last bin is always empty."""
    rooms, count, used = bytearray([capacity]), [0] * capacity + [1], 0
    is_there = count.__getitem__
    for item in items:
        rank = ranks[item]
        at = rooms.translate(rank).find(rank[next(filter(is_there, orders[item]))])
        room = rooms[at]
        if room == capacity:
            rooms.append(capacity)
            used += 1
        else:
            count[room] -= 1
        if (room := room - item) < smallest:
            del rooms[at]
        else:
            rooms[at] = room
            count[room] += 1
    return used
