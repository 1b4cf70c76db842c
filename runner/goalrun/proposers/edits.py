"""Applying a model's reply to a solution: all of it, or none with the reason."""

import ast
import posixpath
import re
import textwrap
from collections.abc import Callable

from goalrun.gates.base import Candidate
from goalrun.gates.structure import editable_region
from goalrun.proposers.definitions import WHOLE_FILE, is_whole_file, share_a_name, with_definitions
from goalrun.proposers.replies import (
    MAX_BLOCKS,
    CodeBlock,
    Replacement,
    UnusableReplyError,
    code_blocks,
    replacements,
)
from goalrun.python_source import FUNCTIONS, parse, parsed, parsed_in_place
from goalrun.regions import START, marked_files, regions_of
from goalrun.storage.snapshots import Snapshot
from goalrun.text import clip

_DEFINITIONS = (*FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)
_DEEPEST_INDENT = 200
_ELIDED = re.compile(
    r"^[^\S\n]*(?:#|//).{0,12}(?:rest of the|existing code|remains? unchanged|same as before)",
    re.I | re.M,
)
# From the strictest to the most forgiving. Blank lines never count.
_LIKENESSES: tuple[Callable[[str], str], ...] = (
    str.rstrip,
    str.strip,
    lambda s: "".join(s.split()),
)


def apply_reply(solution: Snapshot, reply: str, cut_off: bool) -> Snapshot:
    """`reply` is without its thinking."""
    edited = solution
    if "\0" in reply:  # the file would no longer be text
        raise UnusableReplyError("It holds a null character. Write that as an escape.")
    if edits := replacements(reply):
        if cut_off:  # more blocks may have been on their way
            raise UnusableReplyError("It was cut off at the length limit. Send a shorter edit.")
        for edit in edits:
            edited = _replace(edited, edit)
    elif _may_have_nested_fences(solution, reply):
        raise UnusableReplyError(
            "It is unclear where the file ends. Put a Markdown file between fences of four backticks."
        )
    elif blocks := code_blocks(reply):
        edited = _rewrite(solution, blocks)
    else:
        ending = " It was cut off at the length limit." if cut_off else ""
        raise UnusableReplyError(f"It holds no SEARCH/REPLACE block and no fenced file.{ending}")
    _check(edited, solution)
    return edited


def _may_have_nested_fences(solution: Snapshot, reply: str) -> bool:
    """A fence inside a Markdown file would close a block of the same length around it."""
    lines = [line.lstrip(" \t") for line in reply.split("\n")]
    fences = [at for at, line in enumerate(lines) if line.startswith("```")]
    if len(fences) <= 2 or any(lines[at].startswith("````") for at in fences):
        return False
    labels = ("\n".join(lines[max(0, at - 2) : at]) for at in fences[: 2 * MAX_BLOCKS])
    named = [path for label in labels for path in _named_in(label, solution)]
    return any(
        it.lower().endswith((".md", ".mdx", ".markdown"))
        for it in named or marked_files(solution) or solution.texts
    )


def _check(edited: Snapshot, parent: Snapshot) -> None:
    if edited.hash == parent.hash:
        raise UnusableReplyError("It leaves the solution unchanged.")
    if reason := editable_region(Candidate(edited, parent)):
        raise UnusableReplyError(f"{reason}.")
    for path, text in edited.texts.items():
        if path.endswith(".py") and text != parent.texts[path] and parsed(parent.texts[path]):
            _parse(text, path)


def _parse(text: str, path: str) -> ast.Module:
    try:
        return parse(text)
    except SyntaxError as error:
        raise UnusableReplyError(f"{path} would not be valid Python: {error}.") from None


def _named_in(label: str, solution: Snapshot) -> list[str]:
    words = {word.strip(".") for word in re.findall(r"[\w./-]+", label)}
    by_path = [path for path in solution.texts if path in words]
    heading = re.search(
        r"^\W*((?:harness|eval)/[\w./-]++|goal\.md|spec\.md)\W*$", label, re.MULTILINE
    )
    if heading and not by_path:
        raise UnusableReplyError(f"{heading[1]} is outside the solution, and may not be edited.")
    return by_path or [path for path in solution.texts if posixpath.basename(path) in words]


def _replace(solution: Snapshot, edit: Replacement) -> Snapshot:
    wanted = [line for line in edit.search if line.strip()]
    if not wanted:
        raise UnusableReplyError("A SEARCH section is empty. Quote the lines to be replaced.")
    paths = _named_in(edit.label, solution) or list(solution.texts)
    for likeness in _LIKENESSES:
        found = [(it, at) for it in paths for at in _find(solution.texts[it], wanted, likeness)]
        if len(found) > 1:
            raise UnusableReplyError(
                f"This SEARCH text is in {len(found)} places or more. Quote more lines:\n"
                f"{clip(wanted[0], 400)}"
            )
        for path, span in found:
            lines = solution.texts[path].split("\n")
            lines[span] = _reindented(edit.replace, wanted, lines[span])
            return solution.with_text(path, "\n".join(lines))
    fragment = "\n".join(edit.search)
    holders = [path for path in paths if fragment in solution.texts[path]]
    if len(holders) == 1 and len(_places(fragment, solution.texts[holders[0]])) == 1:  # in a line
        text = solution.texts[holders[0]].replace(fragment, "\n".join(edit.replace))
        return solution.with_text(holders[0], text)
    raise UnusableReplyError(
        f"This SEARCH text is not in the solution. Copy whole lines exactly:\n{clip(fragment, 400)}"
    )


def _find(text: str, wanted: list[str], likeness: Callable[[str], str]) -> list[slice]:
    present = [(at, likeness(line)) for at, line in enumerate(text.split("\n")) if line.strip()]
    whole = "\n".join(["", *(line for _, line in present), ""])
    target = "\n".join(["", *map(likeness, wanted), ""])
    starts = (whole.count("\n", 0, at) for at in _places(target, whole))
    return [slice(present[it][0], present[it + len(wanted) - 1][0] + 1) for it in starts]


def _places(part: str, text: str) -> list[int]:
    """The first two, which may overlap."""
    first = text.find(part)
    return [at for at in (first, text.find(part, first + 1)) if at >= 0]


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _reindented(new: list[str], quoted: list[str], actual: list[str]) -> list[str]:
    """Gives the new lines the indentation that the file really has where they were quoted."""
    real = [line for line in actual if line.strip()]
    meant = {_indent(said): _indent(line) for said, line in zip(quoted, real, strict=True)}
    if not any(_indent(line) in meant for line in new[:1]) and _indent(real[0]) != _indent(
        quoted[0]
    ):
        return new  # only the quotation had drifted
    if max(map(len, [*meant, *meant.values()])) > _DEEPEST_INDENT:
        return new  # or a short reply could be blown up to gigabytes
    result = []
    for line in new:
        said = max((it for it in meant if line.startswith(it)), key=len, default=None)
        result.append(line if said is None or not line.strip() else meant[said] + line[len(said) :])
    return result


def _rewrite(solution: Snapshot, blocks: list[CodeBlock]) -> Snapshot:
    editable = list(marked_files(solution) or solution.texts)
    chosen: dict[str, str] = {}
    # Beside a block that names its file, one that does not is an example.
    for block in [it for it in blocks if _is_named_version(it, solution)] or blocks:
        paths = _named_in(block.label, solution) or editable
        if len(paths) != 1:
            raise UnusableReplyError("Put the file's path on the line above each code block.")
        if _stands_for(block, paths[0], solution.texts[paths[0]]):
            chosen[paths[0]] = block.text  # a later version replaces an earlier one
    if not chosen:
        raise UnusableReplyError(
            "No code block is a new version of the file. Keep the names of its functions."
        )
    for path, new in chosen.items():
        old = solution.texts[path]
        if len(_ELIDED.findall(new)) > len(_ELIDED.findall(old)):
            raise UnusableReplyError(
                "It leaves part of the file out. Write every line, or use SEARCH."
            )
        solution = solution.with_text(path, _merged(path, old, new))
    return solution


def _is_named_version(block: CodeBlock, solution: Snapshot) -> bool:
    return any(
        _stands_for(block, it, solution.texts[it]) for it in _named_in(block.label, solution)
    )


def _stands_for(block: CodeBlock, path: str, old: str) -> bool:
    """Not an example of use, a command or some output."""
    if block.language == "diff" and not path.endswith(".diff"):
        return False
    if not path.endswith(".py"):
        return block.language not in ("console", "output") and bool(block.text.strip())
    names = re.findall(r"^(?:def|class) (\w+)", old, re.MULTILINE)
    given = re.findall(r"^[^\S\n]*(?:def|class) (\w+)", block.text, re.MULTILINE)
    defines = not set(names).isdisjoint(given)
    return defines or (not names and block.language in ("", "py", "python", "python3"))


def _merged(path: str, old: str, new: str) -> str:
    regions, lines = regions_of(old), old.split("\n")
    if regions and START in new:
        return new
    present = parsed_in_place(old) if path.endswith(".py") else None
    if present:
        new = textwrap.dedent(new)
        given = _parse(new, path)
        only_definitions = all(isinstance(it, _DEFINITIONS) for it in given.body)
        is_part = regions or (only_definitions and not is_whole_file(given, present))
        if is_part and share_a_name(given, present):
            return with_definitions(lines, present, new.split("\n"), given)
    if len(regions) > 1:
        raise UnusableReplyError(WHOLE_FILE)
    if regions:
        lines[regions[0].start : regions[0].stop] = new.rstrip("\n").split("\n")
        return "\n".join(lines)
    return new
