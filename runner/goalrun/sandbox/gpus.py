"""This machine's NVIDIA GPUs, and the lease that gives each to one trial at a time."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import Struct

from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.sandbox.base import Gpu
from goalrun.text import one_line

_POLL_SECONDS, _ANSWER_SECONDS = 2, 120


class Wanted(Struct, frozen=True):
    count: int = 0
    among: tuple[str, ...] = ()  # indices or UUIDs
    shared: bool = False


def candidates(wanted: Wanted) -> list[Gpu]:
    """Those that a trial may be given. Too few is an error."""
    if not wanted.count:
        if wanted.among:
            raise UsageError(
                "GPUs are named, and goal.md asks for none. Set `limits: {gpus: 1}` there."
            )
        return []
    present, why_none = _inventory()
    names = wanted.among
    if not names and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = tuple(it.strip() for it in visible.split(","))
    chosen = [it for it in present if not names or any(map(it.is_called, names))]
    unknown = [name for name in wanted.among if not any(it.is_called(name) for it in present)]
    if len(chosen) >= wanted.count and not unknown:
        return chosen
    if not present:
        raise EnvironmentFaultError(
            f"limits.gpus asks for {wanted.count}, and this machine has no NVIDIA GPU ({why_none}). "
            "Run it on a machine with one, or set limits.gpus to 0."
        )
    has = ", ".join(f"GPU {it.index} ({it.model})" for it in present)
    allowed = (
        f", and {'--gpus' if wanted.among else 'CUDA_VISIBLE_DEVICES'} is {','.join(names)!r}"
        if names
        else ""
    )
    raise EnvironmentFaultError(
        f"limits.gpus asks for {wanted.count}. This machine has {has}{allowed}. "
        "Name enough of those with --gpus, or lower limits.gpus."
    )


def unleased(wanted: Wanted) -> tuple[Gpu, ...]:
    """Enough to show that a sandbox starts, even while jobs hold them."""
    return tuple(candidates(wanted)[: wanted.count])


@contextlib.contextmanager
def leased(wanted: Wanted, locks: Path) -> Iterator[tuple[Gpu, ...]]:
    """Waits until enough are free, and holds none meanwhile."""
    while True:
        with contextlib.ExitStack() as held:
            if len(cards := _take(candidates(wanted), wanted, locks, held)) == wanted.count:
                yield cards
                return
        time.sleep(_POLL_SECONDS)


def _take(
    cards: Sequence[Gpu], wanted: Wanted, locks: Path, held: contextlib.ExitStack
) -> tuple[Gpu, ...]:
    free, taken = list[Gpu](), list[Gpu]()
    for card in sorted(cards, key=lambda it: it.is_busy):
        # Naming a GPU is asking for it, whatever other programs have on it.
        if len(free) < wanted.count and (wanted.among or wanted.shared or not card.is_busy):
            try:
                held.enter_context(FileLock(locks / f"{card.uuid}.lock", timeout=0))
                free.append(card)
            except Timeout:
                taken.append(card)
    return (*free, *(taken if wanted.shared else ()))[: wanted.count]


def _inventory() -> tuple[list[Gpu], str]:
    from xml.etree import ElementTree

    if not (program := shutil.which("nvidia-smi")):
        return [], "nvidia-smi is not installed"
    # Only the full report has the minor number, which names the device file.
    try:
        done = subprocess.run([program, "-q", "-x"], capture_output=True, timeout=_ANSWER_SECONDS)
        report = ElementTree.fromstring(done.stdout)
    except subprocess.TimeoutExpired:
        return [], "nvidia-smi does not answer"
    except ElementTree.ParseError:
        return (
            [],
            f"nvidia-smi says: {one_line((done.stdout + done.stderr).decode(errors='replace'))}",
        )
    cards = [
        Gpu(
            index=index,
            uuid=card.findtext("uuid", ""),
            minor=card.findtext("minor_number", ""),
            model=card.findtext("product_name", ""),
            driver=report.findtext("driver_version", ""),
            # A desktop's graphics, type G, leave it free.
            is_busy=any("C" in (it.text or "") for it in card.iterfind("processes/*/type")),
        )
        for index, card in enumerate(report.iterfind("gpu"))
    ]
    return cards, "nvidia-smi lists none"
