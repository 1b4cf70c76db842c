import ast
from random import Random

from goalrun.proposers.base import Plan
from goalrun.proposers.mutation import MutationProposer, can_mutate
from goalrun.regions import fixed_lines
from goalrun.storage.snapshots import File, Snapshot
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import calls_solution

SOURCE = """\
LIMIT = 7
def fixed(a):
    return a + 1
# EVOLVE-BLOCK-START
def cost(width, sizes):
    "Keeps its docstring."
    label = "é"; total = 0.5  # and this comment
    for size in sizes:
        if size > width:
            total += (size -
                      width) * 2
    return max(total, sizes[0])
# EVOLVE-BLOCK-END
"""


def solution(text):
    return Snapshot({"solution/a.py": File(text.encode())})


@settings(max_examples=30)
@given(st.integers())
def test_mutations_are_new_valid_and_inside_the_markers(seed):
    current, seen = solution(SOURCE), set()
    for step in range(15):
        seen.add(current.hash)
        plan = Plan("", current, None, Random(f"{seed}.{step}"), lambda it: it.hash in seen)
        current = MutationProposer().propose(plan).solution
        text = current.texts["solution/a.py"]
        assert current.hash not in seen and ast.parse(text)
        assert fixed_lines(text) == fixed_lines(SOURCE)
        assert all(it in text for it in ("Keeps its docstring", "# and this comment", '"é"'))


def test_only_marked_python_with_something_to_change_can_be_mutated():
    assert can_mutate(solution(SOURCE))
    assert not can_mutate(solution(SOURCE.replace("EVOLVE", "")))
    assert not can_mutate(solution(calls_solution("'text'")))
    assert not can_mutate(solution(calls_solution("(")))


def test_it_improves_a_task_that_it_was_not_designed_on(calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        def score(solution):
            errors = [abs(solution.square(x / 2) - (x / 2) ** 2) for x in range(12)]
            return {"composite": sum(errors) / len(errors)}
    """,
    )
    baseline = calls_project.goal("Lower is better.").ok("start")["best"]["composite"]
    assert calls_project.ok("run", "--cycles", 6)["best"]["composite"] < baseline / 2
