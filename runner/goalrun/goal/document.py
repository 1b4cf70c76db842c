"""goal.md's Markdown as sentences, each with its line and section."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

from goalrun.errors import UsageError

ADVICE = "advice"

# In order: "Stop criteria" is not a bar, and "Anti-goals" is not the target.
_HEADINGS = {
    "anti_goals": r"\b(anti|non) ?goals?\b|\bcheat|\bforbidden\b|\bguardrails?\b",
    "stop_conditions": r"\bstop(ping|s)?\b|\btermination\b|\bexit (criteria|conditions?)\b",
    "forced_entropy": r"\bentropy\b|\bexploration\b",
    "cycle_protocol": r"\bprotocol\b|\beach cycle\b",
    "bar": r"\bbar\b|\bsuccess\b|\bacceptance\b|\bdefinition of done\b|\bdone when\b",
    "budget": r"\bbudgets?\b",
    "constraints": r"\bconstraints?\b|^rules$|^limits$",
    "eval": r"^(eval(uation)?|splits?|data)\b",
    "target": r"^(the )?(target|goal|objective|aim|task)s?\b",
}
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\bvs\.)(?<!\bmax\.)\s+|\s[·•]\s")
_COMMENT = re.compile(r"<!--.*?(-->|$)", re.DOTALL)
_RUN_TOGETHER = re.compile(r"\S.*[ \t](#{1,6} /\w+)")


@dataclass(frozen=True)
class Sentence:
    text: str
    line: int
    section: str
    listed: bool  # it opens a list item or is a table's row


def split_front_matter(text: str) -> tuple[str, int, str]:
    """The YAML, its first line's number, and the rest with blank lines in place of the YAML."""
    opening = re.match(r"\s*^---[ \t]*\n", text, re.MULTILINE)
    if not opening:
        return "", 1, text
    first_line = opening[0].count("\n") + 1
    closing = re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE).search(text, opening.end())
    if not closing:
        raise UsageError(
            f"goal.md:{first_line - 1}: the front matter is never closed. End it with a line of ---."
        )
    blanks = "\n" * text.count("\n", 0, closing.end())
    return text[opening.end() : closing.start()], first_line, blanks + text[closing.end() :]


def sentences(markdown: str) -> Iterator[Sentence]:
    """Quotations, comments and struck-out text are commentary, and are left out."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    sections: list[tuple[str, str]] = []  # the open headings' tags and sections
    quoted = 0
    for at, token in enumerate(tokens):
        quoted += token.nesting if token.tag == "blockquote" else 0
        if quoted or not token.map:
            continue
        line = token.map[0] + 1
        section = sections[-1][1] if sections else ADVICE
        if token.type == "heading_open":
            title = _plain(tokens[at + 1])
            sections = [entry for entry in sections if entry[0] < token.tag]
            # A title such as "Goal: raise the bar" names no section by its later words.
            label, _, rest = title.partition(":")
            inherited = sections[-1][1] if sections else ADVICE
            sections.append((token.tag, _section_of(label, token.tag) or inherited))
            if sections[-1][1] in ("bar", "budget") and re.search(r"\d", rest):
                yield from _split(title, line, sections[-1][1], listed=True)
        elif token.type == "paragraph_open":
            _refuse_run_together(tokens[at + 1].content, line)
            listed = tokens[at - 1].type == "list_item_open"
            yield from _split(_plain(tokens[at + 1]), line, section, listed)
        elif token.type == "tr_open" and tokens[at + 1].type == "td_open":
            yield Sentence(" | ".join(_cells(tokens, at)), line, section, listed=True)
        elif token.type in ("fence", "code_block", "html_block"):
            yield from _literal_lines(token, line + (token.type == "fence"), section)
        elif token.type == "inline" and tokens[at - 1].type == "heading_open":
            _refuse_run_together(token.content, line)


def _section_of(title: str, tag: str) -> str | None:
    words = " ".join(re.findall("[a-z]+", title.lower()))
    if tag == "h1" and len(words.split()) > 2 and not re.search(_HEADINGS["target"], words):
        return None  # the document's title
    return next((name for name, aliases in _HEADINGS.items() if re.search(aliases, words)), None)


def _refuse_run_together(source: str, line: int) -> None:
    if found := _RUN_TOGETHER.search(re.sub("`[^`]*`", "", source)):
        raise UsageError(
            f"goal.md:{line}: lines have been run together, so `{found[1]}` is not a heading. "
            "Put each heading, rule and code fence on a line of its own."
        )


def _plain(inline: Token) -> str:
    parts: list[str] = []
    struck = False
    for child in inline.children or ():
        if child.tag == "s":
            struck = child.nesting > 0
        elif child.type in ("softbreak", "hardbreak"):
            parts.append("\n")
        elif child.type == "html_inline":
            parts.append("\n" * child.content.count("\n"))
        elif child.type == "strong_close" and len(label := "".join(parts)) < 30:
            # "**Stall rule.** If ..." is one clause with a label.
            parts = [re.sub(r"^([^\d.]+)\.$", r"\1:", label)]
        elif not struck:
            parts.append(f"`{child.content}`" if child.type == "code_inline" else child.content)
    return "".join(parts)


def _cells(tokens: Sequence[Token], row: int) -> Iterator[str]:
    while tokens[row].type != "tr_close":
        if tokens[row].type == "inline":
            yield _plain(tokens[row])
        row += 1


def _literal_lines(block: Token, line: int, section: str) -> Iterator[Sentence]:
    """Code is an example, except where an unread number would be a lost rule."""
    if block.type == "html_block":
        text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), block.content)
        yield from _split(re.sub(r"</?[a-zA-Z][^<>]*>", "", text), line, section, listed=False)
    elif section in ("bar", "stop_conditions", "budget"):
        for offset, text in enumerate(block.content.splitlines()):
            if re.search(r"\b\d", text):
                yield Sentence(text.strip(), line + offset, section, listed=False)


def _split(text: str, line: int, section: str, listed: bool) -> Iterator[Sentence]:
    start = 0
    for boundary in [*_SENTENCE_END.finditer(text), None]:
        end, after = boundary.span() if boundary else (len(text), len(text))
        if words := text[start:end].split():
            yield Sentence(" ".join(words), line, section, listed)
        line += text.count("\n", start, after)
        listed = bool(boundary and boundary[0].strip())  # "a · b" is a list too
        start = after
