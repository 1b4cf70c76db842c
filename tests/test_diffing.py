"""The diff between two versions of a file."""

import difflib
import re

from goalrun.diffing import unified_diff
from hypothesis import strategies as st
from support.fuzz import fuzz

# Runs, so that some stretches are longer than difflib is given at once.
LINES = st.lists(st.tuples(st.text("abc", max_size=4), st.sampled_from([1, 1, 2, 70]))).map(
    lambda runs: "".join(f"{word}," * times for word, times in runs).split(",")[:-1]
)


def patched(old, diff):
    new, at = [], 0
    for line in diff[2:]:
        if hunk := re.fullmatch(r"@@ -(\d+)(,\d+)? \S+ @@", line):
            start = int(hunk[1]) - (hunk[2] != ",0")
            new, at = new + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        new += [line[1:]] * (line[0] != "-")
    return new + old[at:]


@fuzz(100, LINES, LINES, LINES)
def test_a_diff_turns_the_old_version_into_the_new(first, shared, last):
    for old, new in ((first, last), (first + shared, shared + last)):
        assert patched(old, list(unified_diff(old, new, "f"))) == new


def test_ordinary_edits_read_as_they_do_from_difflib():
    old = [line for n in range(90) for line in (f"def f{n}():", "    pass", "")]
    new = ["import os", *old[:31], "    return 1", *old[32:120], *old[126:], "end"]
    for before, after in ((old, new), (new, old), ([], ["a"]), (["a"], []), (old, old)):
        expected = difflib.unified_diff(before, after, "a/f", "b/f", lineterm="")
        assert list(unified_diff(before, after, "f")) == list(expected)
