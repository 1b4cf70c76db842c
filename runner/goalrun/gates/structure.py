"""The gates that apply whatever goal.md says."""

from goalrun.gates.base import Candidate, Gate
from goalrun.genome import genome_of
from goalrun.python_source import MAX_SOURCE, parse
from goalrun.regions import UnpairedMarkerError, fixed_lines, marked_files, regions_of
from goalrun.storage.trees import differences
from goalrun.text import one_line


def regular_files(candidate: Candidate) -> str | None:
    if not candidate.solution.files:
        return "the solution has no files"
    for path, file in candidate.solution.files.items():
        if file.kind in ("link", "special"):
            return f"{one_line(path)} is a link or a special file; use regular files only"
    return None


def source_size(candidate: Candidate) -> str | None:
    """The other gates cannot parse such a file. The baseline may have one, which then stays as it is."""
    for path, text in candidate.changed.texts.items() if candidate.parent else ():
        if path.endswith(".py") and len(text) > MAX_SOURCE:
            return f"{one_line(path)} is over the limit of {MAX_SOURCE:,} characters of Python; split it"
    return None


def editable_region(candidate: Candidate) -> str | None:
    texts = candidate.changed.texts
    for path, text in texts.items():
        try:
            regions_of(text)
        except UnpairedMarkerError as error:
            return f"in {one_line(path)}, {error}"
    parent = candidate.parent
    # Every file is then fixed: a new or unmarked one could stand in for the fixed code.
    if parent and marked_files(parent):
        for path in differences(parent.manifest, candidate.solution.manifest):
            both_text = path in texts and path in parent.texts
            if not both_text or fixed_lines(texts[path]) != fixed_lines(parent.texts[path]):
                return (
                    f"{one_line(path)} changed outside the EVOLVE-BLOCK markers; edit between them"
                )
    return None


def ignore_rules(candidate: Candidate) -> str | None:
    """A changed .gitignore could bring a file of secrets into the solution, and so into a prompt."""
    assert candidate.parent
    touched = (*candidate.changed.files, *candidate.parent.files.keys() - candidate.solution.files)
    if any(path.rpartition("/")[2].lower() == ".gitignore" for path in touched):
        return "it changes a .gitignore, which only a person may do"
    return None


def parses(candidate: Candidate) -> str | None:
    """Only files that the parent has in working order: a broken one may be there on purpose."""
    before = candidate.parent.texts if candidate.parent else {}
    for path, text in candidate.changed.texts.items():
        if (
            path in before
            and (problem := _syntax_error(path, text))
            and not _syntax_error(path, before[path])
        ):
            return f"{one_line(path)} does not parse: {one_line(problem)}"
    return None


def _syntax_error(path: str, text: str) -> str | None:
    try:
        if path.endswith(".py"):
            parse(text)
    except SyntaxError as error:
        return f"SyntaxError: {error.msg}" + f", on line {error.lineno}" * bool(error.lineno)
    return None


def complexity_cap(cap: int, candidate: Candidate) -> str | None:
    size = candidate.complexity or genome_of(candidate.solution).complexity
    return f"its complexity is {size}, and goal.md allows {cap}" if size > cap else None


ALWAYS: list[tuple[str, Gate]] = [
    ("regular_files", regular_files),
    ("source_size", source_size),
    ("editable_region", editable_region),
]
