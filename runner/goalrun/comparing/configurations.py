"""What to compare: the campaign's own settings, the variations asked for, and the controls."""

from collections.abc import Mapping, Sequence

import msgspec

from goalrun.errors import UsageError
from goalrun.settings import Settings
from goalrun.text import nearest
from goalrun.yaml_settings import read_settings

VARIABLE = ("search", "memory", "model", "reflector", "temperature", "tuning", "batch", "black_box")


def configurations(own: Settings, asked: Sequence[str]) -> dict[str, Settings]:
    """By name. The first is the one that the others are measured against."""
    found = {"default": own}
    controls = ["search=sampling", "model=none"]
    for text in (*asked, *controls):
        settings = msgspec.convert(msgspec.to_builtins(own) | _changes(text), Settings)
        if not settings.models and own.models:
            settings = msgspec.structs.replace(settings, agent=None)
        if settings not in found.values():
            found[text] = settings
    return found


def _changes(text: str) -> Mapping[str, object]:
    changes: dict[str, object] = {}
    for part in text.split(","):
        name, _, value = (it.strip() for it in part.partition("="))
        name = name.replace("-", "_")
        if name not in VARIABLE:
            raise UsageError(
                f"`{name}` cannot be compared. The nearest setting is `{nearest(name, VARIABLE)}`."
            )
        if not value:
            raise UsageError(f"Give `{name}` a value, as in search=tree,memory=none.")
        if name in ("model", "reflector"):  # a name is text, whatever it looks like
            changes[name] = (
                ([] if value == "none" else value.split("+")) if name == "model" else value
            )
        else:
            changes |= {
                it.name: it.value for it in read_settings(f"{name}: {value}", "settings.json", text)
            }
    return changes
