"""Ways to choose a cycle's parents."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from random import Random

from goalrun.records.history import Trial
from goalrun.search.base import Pick, Strategy
from goalrun.search.population import Population, front

ISLANDS = 3
_NEIGHBOURS = 6
_TREE_NODES = 60

_FOUNDING = 0.25
_EXPLORATION = 6.0
_RECOMBINING, _REFLECTING = 0.2, 0.25


def local(population: Population, random: Random, count: int) -> list[Pick]:
    """Mostly from the best, and sometimes from a near miss."""
    near = population.members[:_NEIGHBOURS]
    parents = [near[0], *(_by_rank(near, random, 2) for _ in range(count - 1))]
    return [_with_move(parent, population.members, random) for parent in parents]


def islands(population: Population, random: Random, count: int) -> list[Pick]:
    """Each island breeds from its own trials. The others' reach it as mates, or if simple."""
    island = random.randrange(ISLANDS)
    native = [it for it in population.members if it.origin.island == island]
    simple = front(population.members)
    founders = simple[len(simple) // 2 :]  # plain enough to lead somewhere else
    parents = (
        _by_rank(native, random, 2)
        if native and random.random() > _FOUNDING
        else random.choice(founders)
        for _ in range(count)
    )
    return [_with_move(parent, population.members, random, island) for parent in parents]


def tree(population: Population, random: Random, count: int) -> list[Pick]:
    """PUCT over the trials so far: a good rank, and few children yet."""
    members = population.members
    places = {it.number: place for place, it in enumerate(members)}
    nodes = list({it.number: it for it in (*members[:_TREE_NODES], *front(members))}.values())
    visits = {it.number: population.offspring[it.number] for it in nodes}
    reach = _EXPLORATION * math.sqrt(1 + sum(visits.values())) / len(nodes)

    def worth(number: int) -> float:
        return population.rank(places[number]) + reach / (1 + visits[number])

    worths, picks = [worth(it.number) for it in nodes], []
    for _ in range(count):
        node = nodes[best := worths.index(max(worths))]
        visits[node.number] += 1
        worths[best] = worth(node.number)
        picks.append(_with_move(node, members, random))
    return picks


def sampling(population: Population, random: Random, count: int) -> list[Pick]:
    """The control: every trial starts from the baseline, and learns from no other."""
    return [Pick(population.baseline, "sample")] * count


def incumbent(population: Population, random: Random, count: int) -> list[Pick]:
    return [Pick(population.incumbent)] * count


def following(population: Population, random: Random, count: int) -> list[Pick]:
    """From a person's edit, even if it lost: it may only need working out."""
    return [_with_move(population.latest, population.members, random) for _ in range(count)]


STRATEGIES: dict[str, Strategy] = {
    "local": local,
    "islands": islands,
    "tree": tree,
    "sampling": sampling,
    "incumbent": incumbent,
    "following": following,
}


def _by_rank(best_first: Sequence[Trial], random: Random, steepness: float) -> Trial:
    return random.choices(best_first, cum_weights=_summed_weights(len(best_first), steepness))[0]


@lru_cache(maxsize=8)
def _summed_weights(count: int, steepness: float) -> list[float]:
    return list(accumulate(rank**-steepness for rank in range(1, count + 1)))


def _with_move(
    parent: Trial, mates: Sequence[Trial], random: Random, island: int | None = None
) -> Pick:
    island = parent.origin.island if island is None else island
    draw = random.random()
    if draw < _RECOMBINING and (others := [it for it in mates[:_TREE_NODES] if it is not parent]):
        return Pick(parent, "recombine", _by_rank(others, random, 0.5), island)
    return Pick(parent, "reflect" if draw > 1 - _REFLECTING else "mutate", None, island)
