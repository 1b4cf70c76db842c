"""The search seam: history and a seeded generator in, a parent out."""

from collections.abc import Callable
from random import Random

from goalrun.records.history import History, Trial

# Chooses a parent for each of a cycle's trials. It must read ended cycles only, so that a resumed
# cycle makes the same choices.
Search = Callable[[History, Random, int], list[Trial]]
