"""The three model APIs: what a request may hold, and where an answer reports its usage.

Members are allowed by name. Gateways have others that choose a model or an address, and providers
have tools that would reach the network on a sandbox's behalf.
"""

import re
from dataclasses import dataclass
from typing import Any

_COMMON = "stream temperature top_p tools tool_choice"
_OPENAI = f"{_COMMON} parallel_tool_calls top_logprobs prompt_cache_key"
# Those that the caller runs itself.
_OWN_TOOL = re.compile(r"function|custom|local_shell|apply_patch|(bash|text_editor|memory)_\d+")
_ADDRESSES = ("url", "image_url", "file_url", "audio_url", "video_url", "file_data")
_STORED = ("previous_response_id", "conversation", "prompt")


class ForbiddenError(Exception):
    """Its message is for the caller."""


@dataclass(frozen=True)
class Api:
    members: str
    limits: tuple[str, ...]  # the names of the cap on a reply; the first is added if none is there

    def cleaned(self, body: dict[str, Any], model: str) -> dict[str, Any]:
        if stored := [name for name in _STORED if body.get(name)]:
            raise ForbiddenError(
                f"`{stored[0]}` needs state on the server. Send the whole exchange."
            )
        if body.get("n") not in (None, 1):
            raise ForbiddenError("`n` must be 1.")
        allowed = {*self.members.split(), *self.limits}
        kept = {name: it for name, it in body.items() if name in allowed and it is not None}
        _refuse_addresses(
            [kept.get(name) for name in ("messages", "input", "system", "instructions")]
        )
        if tools := [it for it in _as_list(kept.pop("tools", [])) if _is_own(it)]:
            kept["tools"] = tools
        else:
            kept.pop("tool_choice", None)
            kept.pop("parallel_tool_calls", None)
        for name in self.limits:
            if type(kept.get(name, 1)) is not int or kept.get(name, 1) < 1:
                raise ForbiddenError(f"`{name}` must be a whole number above 0.")
        if self is CHAT and kept.get("stream"):
            kept["stream_options"] = {"include_usage": True}
        return kept | {"model": model} | ({"store": False} if self is RESPONSES else {})

    def limit_in(self, body: dict[str, Any]) -> int | None:
        return max((body[name] for name in self.limits if name in body), default=None)

    def limited(self, body: dict[str, Any], most: int) -> dict[str, Any]:
        names = [name for name in self.limits if name in body] or self.limits[:1]
        return body | dict.fromkeys(names, most)


CHAT = Api(
    f"{_OPENAI} messages stop seed response_format frequency_penalty presence_penalty logit_bias "
    "logprobs reasoning_effort verbosity functions function_call top_k min_p",
    ("max_completion_tokens", "max_tokens"),
)
RESPONSES = Api(
    f"{_OPENAI} input instructions reasoning text include truncation", ("max_output_tokens",)
)
MESSAGES = Api(
    f"{_COMMON} messages system stop_sequences top_k thinking output_config context_management "
    "cache_control",
    ("max_tokens",),
)
APIS = {"/chat/completions": CHAT, "/responses": RESPONSES, "/messages": MESSAGES}


_MOST_TOKENS = 10**9  # in one call; a server that states more is not believed


def usage_in(event: object) -> dict[str, Any]:
    """From a whole answer, or one event of a stream. A later event's members replace an earlier's."""
    if isinstance(event, dict):
        for holder in (event, event.get("response"), event.get("message")):
            if isinstance(holder, dict) and isinstance(usage := holder.get("usage"), dict):
                return {name: it for name, it in usage.items() if it}
    return {}


def text_size(event: object) -> int:
    """How much one event of a stream adds to the reply, in characters."""
    if not isinstance(event, dict):
        return 0
    holders = [event, *_as_list(event.get("choices"))]
    deltas = [it.get("delta") for it in holders if isinstance(it, dict)]
    parts = (part for it in deltas for part in (it.values() if isinstance(it, dict) else [it]))
    return sum(len(str(part)) for part in parts if part)


def thinking_budget(body: dict[str, Any]) -> int:
    """A reply's limit must be above it."""
    budget = isinstance(thinking := body.get("thinking"), dict) and thinking.get("budget_tokens")
    return budget if isinstance(budget, int) else 0


def tokens_of(usage: dict[str, Any]) -> tuple[int, int]:
    """The prompt's and the reply's. Anthropic counts cached input apart."""

    def total(names: str) -> int:
        counts = (it for name in names.split() if type(it := usage.get(name)) in (int, float))
        return sum(int(it) for it in counts if it and 0 < it < _MOST_TOKENS)

    return (
        total("prompt_tokens")
        or total("input_tokens cache_creation_input_tokens cache_read_input_tokens"),
        total("completion_tokens") or total("output_tokens"),
    )


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _is_own(tool: object) -> bool:
    if not isinstance(tool, dict):
        return False
    if tool.get("type") == "namespace":
        return all(map(_is_own, _as_list(tool.get("tools"))))
    return bool(_OWN_TOOL.fullmatch(str(tool.get("type", "custom"))))


def _refuse_addresses(content: object) -> None:
    """The server would fetch them."""
    pending = [content]
    for part in pending:
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict) and part.get("type") != "tool_use":  # its input is only text
            values = (part.get(name) for name in _ADDRESSES)
            is_remote = any(
                isinstance(it, str) and re.match(r"(?!data:)[^:]{0,99}:|\s*//", it) for it in values
            )
            has_tools = not all(map(_is_own, _as_list(part.get("tools"))))
            if (
                is_remote
                or has_tools
                or part.get("file_id")
                or part.get("type") == "item_reference"
            ):
                raise ForbiddenError("Content must be sent whole, and not by its address or ID.")
            pending += part.values()
