"""Parsing Markdown that anyone may have written."""

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

MAX_LISTS = 9  # one inside another; past this, the parser silently drops the rest of the text
MAX_TOKENS = 200_000  # a table's missing cells are filled in, so a few lines can make gigabytes


class TooIntricateError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class _Bounded(list[Token]):
    def append(self, token: Token) -> None:
        if token.level > 2 * MAX_LISTS and token.tag in ("li", "blockquote"):
            raise self._refusal(f"lists or quotations are nested over {MAX_LISTS} deep")
        if len(self) >= MAX_TOKENS:
            raise self._refusal(f"the Markdown has over {MAX_TOKENS:,} parts")
        super().append(token)

    def _refusal(self, problem: str) -> TooIntricateError:
        return TooIntricateError(next(it.map[0] + 1 for it in reversed(self) if it.map), problem)


def tokens_of(parser: MarkdownIt, text: str) -> list[Token]:
    state = StateCore(text, parser, {})
    state.tokens = _Bounded()
    parser.core.process(state)
    return state.tokens
