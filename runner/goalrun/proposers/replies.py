"""A model's reply, taken apart: its hypothesis, and its edits or its files."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from goalrun.markdown import TooIntricateError, tokens_of
from goalrun.text import one_line

MAX_BLOCKS = 200  # each is looked for in the whole solution

_PARSER = MarkdownIt("commonmark", {"html": False}).disable(["inline", "reference"])
_PARSER.parse("a\n\n> b")  # it compiles its rules on first use, which threads must not race to do
_THINKING = r"(?:think|thinking|thought|reasoning)"
_SEARCH = re.compile(r"\s*<{5,} ?SEARCH\b")
_DIVIDER = re.compile(r"\s*={5,}\s*$")
_REPLACE = re.compile(r"\s*>{5,} ?REPLACE\b")


class UnusableReplyError(Exception):
    """Its message tells the model what to do differently."""


@dataclass(frozen=True)
class Replacement:
    label: str  # the text just above it, which may name a file
    search: list[str]
    replace: list[str]


@dataclass(frozen=True)
class CodeBlock:
    label: str
    language: str
    text: str


def without_thinking(reply: str, solution_text: str = "") -> str:
    """Drafts inside a thinking block must never be applied."""
    reply = reply.replace("\r\n", "\n").replace("\r", "\n")
    opened = re.match(rf"\s*<{_THINKING}>", reply, re.IGNORECASE)
    closing = re.search(rf"</{_THINKING}>", reply, re.IGNORECASE)
    if opened and not closing:
        raise UnusableReplyError("It ended while you were still thinking. Think more briefly.")
    # Some servers put the opening tag in the prompt, so only the closing one comes back.
    if closing and (opened or closing[0] not in solution_text):
        return reply[closing.end() :]
    return reply


def labelled(reply: str, label: str) -> str | None:
    found = re.search(rf"^[#*_ \t]*(?:{label})[*_ ]*:[*_\s]*(?!```|<<<)(\S.*)", reply, re.I | re.M)
    return one_line(found[1], 500) if found else None


def replacements(reply: str) -> list[Replacement]:
    found: list[Replacement] = []
    lines = reply.split("\n")
    current: Replacement | None = None
    filling: list[str] = []
    for index, line in enumerate(lines):
        if _SEARCH.match(line):
            if current:
                break
            current = Replacement("\n".join(lines[max(0, index - 2) : index + 1]), [], [])
            filling = current.search
        elif current and filling is current.search and _DIVIDER.match(line):
            filling = current.replace
        elif current and filling is current.replace and _REPLACE.match(line):
            found.append(current)
            current = None
        elif current:
            filling.append(line)
    if current:
        raise UnusableReplyError(
            "A SEARCH block is incomplete. Each needs its ======= and >>>>>>> REPLACE lines."
        )
    _check_count(len(found))
    return found


def code_blocks(reply: str) -> list[CodeBlock]:
    lines = reply.split("\n")
    try:
        tokens = tokens_of(_PARSER, reply + "\n")
    except TooIntricateError as error:
        raise UnusableReplyError(f"On line {error.line}, {error}. Send a plainer reply.") from None
    blocks = []
    for token in tokens:
        if token.type == "fence" and token.map:
            first, stop = token.map
            if stop - first < token.content.count("\n") + 2:
                raise UnusableReplyError("A code block is never closed. Send a shorter reply.")
            label = "\n".join(lines[max(0, first - 2) : first + 1])
            blocks.append(CodeBlock(label, token.info.partition(" ")[0].lower(), token.content))
    _check_count(len(blocks))
    return blocks


def _check_count(blocks: int) -> None:
    if blocks > MAX_BLOCKS:
        raise UnusableReplyError(
            f"It has {blocks:,} blocks, and the limit is {MAX_BLOCKS}. Send fewer and larger ones."
        )
