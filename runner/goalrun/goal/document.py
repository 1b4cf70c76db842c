"""goal.md's Markdown as sentences, each with its line and section."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt
from markdown_it.token import Token

from goalrun.errors import UsageError
from goalrun.markdown import TooIntricateError, tokens_of

ADVICE = "advice"
MAX_SENTENCE = 2000

# In order: "Stop criteria" is not a bar, and "Anti-goals" is not the target.
_HEADINGS = {
    "anti_goals": r"\b(anti|non) ?goals?\b|\bcheat|\bforbidden\b|\bguardrails?\b|^don ts$",
    "stop_conditions": r"^(when to |early )?stop(ping)?\b|\b(stop(ping)?|exit) (cond|crit|rule)|"
    r"^termination",
    "forced_entropy": r"^(forced )?entropy\b|^exploration\b",
    "cycle_protocol": r"\bprotocol$|^each cycle\b",
    "bar": r"^(the |acceptance )?bar\b(?! chart)|^success\b|^acceptance\b|^(definition of )?done\b|"
    r"^pass criteria",
    "constraints": r"\bconstraints?\b|^rules$|^limits$",
    "budget": r"^(\w+ )?budgets?$|^budgets? and\b",
    "eval": r"^(eval(uation)?|splits?|data)\b",
    "target": r"^(the )?(target|goal|objective|aim|task)s?\b",
}
_NUMERIC_SECTIONS = ("bar", "stop_conditions", "budget")
_SETTING_IN_CODE = re.compile(
    r"^\s*(bar|budget|patience|direction|max[ _](cycles|iterations|trials)):", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\bvs\.)(?<!\bmax\.)\s+|\s[·•]\s")
_COMMENT = re.compile(r"<!--.*?(-->|$)", re.DOTALL)
_RUN_TOGETHER = re.compile(r"\S[ \t]{1,4}(#{1,6} /\w+)")


@dataclass(frozen=True)
class Sentence:
    text: str
    line: int
    section: str
    listed: bool  # it opens a list item or is a table's row
    lead: str = ""  # the subheading, line or table header that introduces it
    is_heading: bool = False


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
    for sentence in _sentences(markdown):
        if len(sentence.text) > MAX_SENTENCE:
            raise UsageError(
                f"goal.md:{sentence.line}: a sentence is over {MAX_SENTENCE:,} characters. Split it, "
                "or put it in a code block."
            )
        if len(sentence.lead) > MAX_SENTENCE:
            raise UsageError(
                f"goal.md:{sentence.line}: the headings and lines that introduce this are over "
                f"{MAX_SENTENCE:,} characters. Shorten them."
            )
        yield sentence


def _sentences(markdown: str) -> Iterator[Sentence]:
    try:
        tokens = tokens_of(MarkdownIt("commonmark").enable(["table", "strikethrough"]), markdown)
    except TooIntricateError as error:
        raise UsageError(
            f"goal.md:{error.line}: {error}. Simplify it, or move it to spec.md."
        ) from None
    headings = [("", _Place(ADVICE))]  # the open ones, with their tags
    leads: list[tuple[int, _Place]] = []  # lines that introduce a list, by their depth
    quoted, header, has_title = 0, "", False
    for at, token in enumerate(tokens):
        quoted += token.nesting if token.tag == "blockquote" else 0
        if quoted or not token.map:
            continue
        if token.type in ("heading_open", "paragraph_open"):
            _refuse_run_together(tokens[at + 1].content, token.map[0] + 1)
            leads = [entry for entry in leads if entry[0] < token.level]
        line, place = token.map[0] + 1, (leads or headings)[-1][1]
        if token.type == "heading_open":
            headings = [entry for entry in headings if entry[0] < token.tag]
            title = _plain(tokens[at + 1])
            place = headings[-1][1].within(title, is_title=token.tag == "h1" and not has_title)
            has_title = True
            headings.append((token.tag, place))
            words = re.sub(r"^(\w+ )?\d+[.):]\s", "", " ".join(title.split()))  # its own number
            yield Sentence(words, line, place.section, listed=False, is_heading=True)
        elif token.type == "paragraph_open":
            text, listed = _plain(tokens[at + 1]), tokens[at - 1].type == "list_item_open"
            is_bold = bool(re.fullmatch(r"\*\*[^*]+\*\*", tokens[at + 1].content))
            for it in _split(text, line, place.section, listed):
                yield replace(it, lead=place.lead, is_heading=is_bold and not listed)
            if is_bold and not token.level and _Place(ADVICE).within(text).section != ADVICE:
                # It stands for a heading, so paragraphs belong to it as well as lists.
                headings = [entry for entry in headings if entry[0] < "h7"]
                headings.append(("h7", headings[-1][1].within(text)))
            elif text.endswith(":") or is_bold:
                leads.append((token.level, place.within(_SENTENCE_END.split(text)[-1])))
        elif token.type == "tr_open" and tokens[at + 1].type == "th_open":
            header = " ".join(_cells(tokens, at))
        elif token.type == "tr_open":
            row = " | ".join(_cells(tokens, at))
            yield Sentence(row, line, place.section, True, f"{place.lead} {header}".strip())
        elif token.type in ("fence", "code_block", "html_block"):
            yield from _literal_lines(token, line + (token.type == "fence"), place.section)


@dataclass(frozen=True)
class _Place:
    section: str
    lead: str = ""

    def within(self, title: str, is_title: bool = False) -> "_Place":
        """A heading or an introducing line either names a section, or qualifies the one it is in."""
        # "Goal: raise the bar" names no section by its later words.
        words = " ".join(re.findall("[a-z]+", title.partition(":")[0].lower()))
        is_name = len(words.split()) <= (2 if is_title else 6)
        for section, aliases in _HEADINGS.items():
            # A subheading such as "Stretch goal" or "Targets" does not lead out of the bar.
            leaves = section != "target" or self.section not in _NUMERIC_SECTIONS
            if (is_name or section == "target") and leaves and re.search(aliases, words):
                return _Place(section, title if len(words.split()) > 1 else "")
        return _Place(self.section, "" if is_title else f"{self.lead} {title}".strip())


def _refuse_run_together(source: str, line: int) -> None:
    if found := _RUN_TOGETHER.search(re.sub("`[^`]*`", "", source)):
        raise UsageError(
            f"goal.md:{line}: lines have been run together, so `{found[1]}` is not a heading. "
            "Put each heading, rule and code fence on a line of its own."
        )


def _plain(inline: Token) -> str:
    parts: list[str] = []
    struck, may_be_label = False, True
    for child in inline.children or ():
        if child.tag == "s":
            struck = child.nesting > 0
        elif child.type in ("softbreak", "hardbreak"):
            parts.append("\n")
        elif child.type == "html_inline":
            parts.append("\n" * child.content.count("\n"))
        elif child.type == "strong_close" and may_be_label:
            # "**Stall rule.** If ..." is one clause with a label.
            if may_be_label := len(label := "".join(parts)) < 30:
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
    else:
        for offset, text in enumerate(block.content.splitlines()):
            is_a_rule = section in _NUMERIC_SECTIONS and re.search(r"\b\d", text)
            if is_a_rule or _SETTING_IN_CODE.match(text):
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
