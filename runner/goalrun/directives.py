"""HUMAN_DIRECTIVE.md: a person's word for the next cycle, which then moves to the archive."""

import time
from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.errors import UsageError
from goalrun.text import printable, read_document

NAME = "HUMAN_DIRECTIVE.md"
MAX_BYTES = 8 * 2**10


def steer(campaign: Campaign, text: str) -> None:
    """Adds to any directive that is still pending."""
    path, addition = campaign.root / NAME, f"{text}\n".encode()
    if not text:
        raise UsageError('Say what the next cycle should do: goalrun steer "TEXT".')
    if pending := _text_of(path):
        addition = b"\n" + addition
    if len(pending.encode()) + len(addition) > MAX_BYTES:
        raise UsageError(
            f"{NAME} would be over the limit of 8 KiB. Lasting rules belong in goal.md."
        )
    with path.open("ab") as file:
        file.write(addition)


def is_pending(campaign: Campaign) -> bool:
    return bool(_text_of(campaign.root / NAME))


def taken(campaign: Campaign) -> list[Path]:
    """By a try at the next cycle that was interrupted. One that was declined or cancelled used it."""
    history = campaign.history
    # One pattern for every cycle, since each new one has to be compiled.
    found, prefix = (
        _archive(campaign).glob(f"cycle-*-{'[0-9]' * 19}.md"),
        f"cycle-{len(history.cycles)}-",
    )
    archived = sorted(it for it in found if it.name.startswith(prefix))
    return [it for it in archived if int(it.stem[-19:]) / 1e9 > history.dropped_at]


def for_next_cycle(campaign: Campaign) -> str:
    return "\n\n".join(filter(None, map(_text_of, [*taken(campaign), campaign.root / NAME])))


def take(campaign: Campaign) -> str:
    """One rename both archives it and gives it to the cycle, so a kill cannot lose or repeat it."""
    if is_pending(campaign):
        _archive(campaign).mkdir(exist_ok=True)
        name = f"cycle-{len(campaign.history.cycles)}-{time.time_ns()}.md"
        (campaign.root / NAME).rename(_archive(campaign) / name)
    return for_next_cycle(campaign)


def _archive(campaign: Campaign) -> Path:
    return campaign.state / "directives"


def _text_of(path: Path) -> str:
    return printable(read_document(path, MAX_BYTES)).strip() if path.is_file() else ""
