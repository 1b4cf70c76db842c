"""A model's server: where it is, and what its failures mean."""

import os
import re
import time

from msgspec import Struct

from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.settings import Model, Settings

_USUAL_URL = "https://api.openai.com/v1"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60


class OutageError(Exception):
    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Endpoint(Struct, frozen=True):
    """It names the key's variable and never holds the key, so it can be stored."""

    model: Model
    url: str
    key_variable: str
    reply_tokens: int
    reply_seconds: float
    outage_seconds: float

    @property
    def key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    def refused_key(self, status: int, said: str) -> EnvironmentFaultError:
        return EnvironmentFaultError(
            f"The model's server refused the key ({status}: {said}). No trial was counted. "
            f"Check {self.key_variable} and the account's credit, then run this again."
        )


class Patience:
    """One call's waits between tries."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._seconds, self._pause = endpoint.outage_seconds, _FIRST_PAUSE
        self._give_up: float | None = None

    def wait_after(self, error: OutageError) -> float:
        """Raises once it has run out."""
        self._give_up = self._give_up or time.monotonic() + self._seconds
        wait = max(self._pause, error.retry_after)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        if time.monotonic() + wait > self._give_up:
            asked = f". It asks for a wait of {wait:g} s, which `outage_seconds` does not allow"
            raise not_working(f"{error}{asked * (wait == error.retry_after)}") from None
        return wait


def endpoint_of(settings: Settings, model: Model, prefix: str | None = None) -> Endpoint:
    """A key goes only to the address that was given with it."""
    url, variable = settings.base_url, "OPENAI_API_KEY"
    if prefix and (own := os.environ.get(f"{prefix}_API_BASE", "").strip()):
        url, variable = own, f"{prefix}_API_KEY"
    endpoint = Endpoint(
        model,
        (url or _USUAL_URL).rstrip("/"),
        variable,
        settings.reply_tokens,
        settings.reply_seconds,
        settings.patience,
    )
    if not endpoint.key and not url:
        raise UsageError(
            f"The model {model.name} needs OPENAI_API_KEY, or OPENAI_BASE_URL for a "
            "server that takes no key."
        )
    if not re.match(r"https?://[^/\s]", endpoint.url):
        raise UsageError("The model's base URL must begin with http:// or https://.")
    if not re.fullmatch("[ -~]*", endpoint.key):
        raise UsageError(
            f"{variable} holds a line break or a character that no key has. Set it again."
        )
    return endpoint


def is_about_the_key(status: int, said: str) -> bool:
    """Some providers report an empty account as a rate limit, and some as a bad request."""
    return status in (401, 402, 403) or bool(re.search("insufficient_quota|credit balance", said))


def is_outage(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def seconds_asked(retry_after: str) -> float:
    return float(retry_after) if retry_after.isdecimal() else 0


def not_working(reason: object) -> EnvironmentFaultError:
    return EnvironmentFaultError(
        f"The model's server is not working: {reason}. No trial was counted. Run this again to resume."
    )


def not_found(status: int, said: str) -> UsageError:
    return UsageError(
        f"The model's server answered {status}: {said}. Check the model's name and base URL."
    )
