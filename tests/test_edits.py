"""Turning a model's reply into a solution."""

import ast
import contextlib

import pytest
from goalrun.proposers.edits import apply_reply
from goalrun.proposers.replies import UnusableReplyError, labelled, without_thinking
from goalrun.regions import fixed_lines
from goalrun.storage.snapshots import File, Snapshot
from hypothesis import strategies as st
from support.fuzz import fuzz

SOURCE = """\
import math

# EVOLVE-BLOCK-START
def area(r):
    if r < 0:
        return 0

    return 3 * r * r
# EVOLVE-BLOCK-END

def report(r):
    print(area(r))
"""
BETTER = SOURCE.replace("3 * r", "math.pi * r")
FUNCTION = BETTER[BETTER.index("def area") : BETTER.index("# EVOLVE-BLOCK-END")]


def solution(**files):
    return Snapshot({f"solution/{name}.py": File(text.encode()) for name, text in files.items()})


def block(search, replace, label=""):
    return f"{label}\n<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


def applied(reply, source=SOURCE, cut_off=False):
    edited = apply_reply(solution(main=source), without_thinking(reply), cut_off)
    return edited.files["solution/main.py"].data.decode()


EXACT = block("    return 3 * r * r", "    return math.pi * r * r")


@pytest.mark.parametrize(
    "reply",
    [
        EXACT,
        f"```python\n{EXACT}```".replace("\n", "\r\n"),
        block("return 3 * r * r  ", "return math.pi * r * r"),
        block("return 3 * r * r", "    return math.pi * r * r"),
        block("\treturn 3*r*r", "\treturn math.pi * r * r"),
        block(
            "  if r < 0:\n    return 0\n  return 3 * r * r",
            "  if r < 0:\n    return 0\n\n  return math.pi * r * r",
        ),
        block("3 * r * r", "math.pi * r * r"),
        f"<think>{block('    return 3 * r * r', '    return 4')}</think>{EXACT}",
        f"```python\ndef area(r): return 4\n```\n</think>\n{EXACT}",
        f"solution/main.py\n```python\n{BETTER}```",
        f"Before:\n```python\n{SOURCE}```\nAfter:\n~~~\n{BETTER}~~~\nRun it:\n```sh\npython main.py\n```",
        f"```python\nimport math\n\n{FUNCTION}\nprint(area(2))\n```\n```python\narea(1)\n```",
    ],
)
def test_an_edit_applies_however_it_is_dressed(reply):
    assert applied(reply) == BETTER


def test_a_lone_function_brings_its_helpers_and_leaves_the_rest():
    reply = "```python\nimport cmath\nK = 3.14\ndef area(r):\n    return K * r * r\n```"
    result = applied(reply)
    assert "import cmath" in result and "K = 3.14" in result
    assert fixed_lines(result) == fixed_lines(SOURCE)
    unmarked = SOURCE.replace("# EVOLVE-BLOCK", "#")
    assert "def report" in applied(f"```python\n{FUNCTION}```", unmarked)


def test_a_whole_file_drops_the_helpers_that_it_no_longer_needs():
    old = '"""Squares."""\nimport math\nT = {1: 1}\n'
    old += "def look(x):\n    return T[x]\ndef f(x):\n    return look(x)\n"
    clean = "def f(x):\n    return x * x\n"
    assert applied(f"```python\n{clean}```", old) == clean
    assert "def look" in applied(f"```python\n{clean}```", old + "print(f(2))\n")
    entry = "def key(job):\n    return 1\ndef cost(plan):\n    return plan\n"
    entry += "def plan(jobs):\n    return cost(key(jobs))\n"
    assert "def plan" in applied("```python\ndef cost(plan):\n    return 2\n```", entry)
    for needs in ("look(x) * x", "math.pow(x, 2)"):
        assert "T = " in applied(f"```python\ndef f(x):\n    return {needs}\n```", old)


def test_a_reply_cut_off_after_a_whole_file_is_used():
    assert applied(f"```python\n{BETTER}```\nThis works beca", cut_off=True) == BETTER


def test_line_ends_are_kept():
    assert applied(EXACT, SOURCE.replace("\n", "\r\n")) == BETTER.replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("reply", "cut_off", "reason"),
    [
        (EXACT + block("    return 5", "    return 6"), False, "not in the solution"),
        (EXACT + "<<<<<<< SEARCH\n    if r", False, "incomplete"),
        (EXACT, True, "cut off"),
        (f"```python\n{FUNCTION[:-9]}", True, "never closed"),
        (f"<think>{EXACT}", True, "still thinking"),
        (block("    return 3 * r * r", "    return '\0'"), False, "null character"),
        (block("", "x = 1"), False, "empty"),
        (block("import math", "import cmath"), False, "outside the EVOLVE-BLOCK"),
        (f"```python\nimport os\n{BETTER}```", False, "outside the EVOLVE-BLOCK"),
        (block("    return 3 * r * r", "    return (3"), False, "not be valid Python"),
        (block("    return 3 * r * r", "    return 3 * r * r"), False, "unchanged"),
        ("```python\ndef circle(r):\n    return 1\n```", False, "Keep the names"),
        (
            "```python\ndef area(r):\n    # ... rest of the code\n    return 1\n```",
            False,
            "leaves part",
        ),
    ],
)
def test_a_reply_that_does_not_wholly_apply_is_refused_with_the_reason(reply, cut_off, reason):
    with pytest.raises(UnusableReplyError, match=reason):
        applied(reply, cut_off=cut_off)


def test_text_that_is_in_two_files_needs_a_path():
    both = solution(a="x = 1\n", b="x = 1\n")
    with pytest.raises(UnusableReplyError, match="2 places"):
        apply_reply(both, block("x = 1", "x = 2"), False)
    edited = apply_reply(both, block("x = 1", "x = 2", "In `solution/b.py`:"), False)
    assert edited.texts == {"solution/a.py": "x = 1\n", "solution/b.py": "x = 2\n"}


def test_the_hypothesis_is_found_under_any_emphasis():
    for reply in ("Hypothesis: pi", "**Hypothesis:** pi", "## Hypothesis:\npi"):
        assert labelled(reply, "hypothesis") == "pi"


LONG_SUM = "x" + " + 1" * 700
PIECES = [
    *BETTER.split("\n"),
    *EXACT.split("\n"),
    *(
        "```",
        "```python",
        "````",
        "~~~",
        "</think>",
        "\0",
        "\r",
        "\f",
        "\ud800",
        "../x.py",
        "- ",
        "> ",
    ),
    *("a = 1; b = 2", f"K = {LONG_SUM}", f"K = 0x{'f' * 4000}", "@cache", '"' * 3, "\\", "main.py"),
]
PART = st.lists(st.sampled_from(PIECES), max_size=6).map("\n".join)
QUOTED = st.sampled_from(SOURCE.split("\n")) | PART
BLOCK = st.builds(block, QUOTED, PART) | st.builds(
    f"```python\n{{}}\n{FUNCTION}{{}}\n```".format, PART, PART
)


@fuzz(300, st.lists(PART | BLOCK, max_size=4))
def test_any_reply_is_refused_or_gives_valid_code_within_the_markers(parts):
    with contextlib.suppress(UnusableReplyError):
        result = applied("\n".join(parts))
        assert ast.parse(result) and result != SOURCE and fixed_lines(result) == fixed_lines(SOURCE)


@fuzz(100, st.lists(st.sampled_from(["a", "b", "c"]), min_size=1, max_size=12), st.data())
def test_a_search_applies_exactly_when_it_fits_one_place(lines, data):
    start = data.draw(st.integers(0, len(lines) - 1))
    wanted = lines[start : start + data.draw(st.integers(1, 4))]
    reply, source = block("\n".join(wanted), "z"), "\n".join(lines)
    if sum(lines[at : at + len(wanted)] == wanted for at in range(len(lines))) > 1:
        with pytest.raises(UnusableReplyError, match="places"):
            applied(reply, source)
    else:
        assert applied(reply, source).split() == [
            *lines[:start],
            "z",
            *lines[start + len(wanted) :],
        ]


def statements(*values):
    forms = [
        "a = {}",
        "b = {}",
        "a = {}; b = 7",
        "c = 8; b = {}",
        "c = (\n{})",
        "def g():\n  return {}",
    ]
    return st.lists(
        st.builds(str.format, st.sampled_from(forms), st.sampled_from(values)), max_size=4
    )


def meaning(source):
    names = {"x": 0}
    exec(source, names)
    return {name: it() if callable(it) else it for name, it in names.items() if len(name) == 1}


@fuzz(100, statements("1", LONG_SUM), statements("2", "3"))
def test_lone_definitions_mean_what_they_would_after_the_file(present, sent):
    source = "\n".join(
        ["# EVOLVE-BLOCK-START", *present, "def f(): return 1", "# EVOLVE-BLOCK-END"]
    )
    new = "\n".join([*sent, "def f(): return 2"])
    try:
        assert meaning(applied(f"```python\n{new}\n```", source)) == meaning(f"{source}\n{new}")
    except UnusableReplyError as error:
        assert ";" in source + new and "whole file" in str(error)


def test_a_markdown_file_with_fences_of_its_own_is_never_cut():
    solution = Snapshot({"solution/SKILL.md": File(b"Old\n")})
    new = "Head\n```\ncode\n```\nTail\n"
    with pytest.raises(UnusableReplyError, match="four backticks"):
        apply_reply(solution, f"solution/SKILL.md\n```markdown\n{new}```", False)
    reply = f"solution/SKILL.md\n````markdown\n{new}````\n\nIt gives, say:\n\n```\nfix: foo\n```"
    assert apply_reply(solution, reply, False).texts == {"solution/SKILL.md": new}
