import ast
from random import Random

import pytest
from goalrun.proposers.base import Plan
from goalrun.proposers.genetic.proposer import GeneticProposer
from goalrun.proposers.genetic.sites import sites_of
from goalrun.proposers.genetic.trees import tidied
from goalrun.records.history import History, Trial
from goalrun.regions import fixed_lines
from goalrun.search.base import Pick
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


def offspring(parent, seed, move="mutate", mate=None, seen=()):
    pick = Pick(
        Trial(0, 0, 1, 0, parent.hash, None, ""),
        move,
        mate and Trial(1, 0, 1, 0, mate.hash, None, ""),
    )
    plan = Plan("", pick, parent, mate, None, Random(seed), lambda it: it.hash in seen)
    return GeneticProposer(History(), parent, tuning=False).propose(plan)


@settings(max_examples=30)
@given(
    st.integers(),
    st.sampled_from(["mutate", "sample"]),
    st.sampled_from(["", "import math", "import numpy as n"]),
)
def test_mutations_are_new_valid_and_inside_the_markers(seed, move, imports):
    source = f"{imports}\n{SOURCE}"
    current, seen = solution(source), set()
    for step in range(15):
        seen.add(current.hash)
        current = offspring(current, f"{seed}.{step}", move, seen=seen).solution
        text = current.texts["solution/a.py"]
        names = {it.id for it in ast.walk(ast.parse(text)) if isinstance(it, ast.Name)}
        assert current.hash not in seen
        assert names <= {
            *source.replace("(", " ").replace(",", " ").split(),
            "sizes",
            "width",
            "abs",
            "min",
        }
        assert fixed_lines(text) == fixed_lines(source)
        assert all(it in text for it in ("Keeps its docstring", "# and this comment", '"é"'))


def test_recombination_brings_over_what_only_the_mate_has():
    parent, mate = (solution(calls_solution(it)) for it in ("x + 2 * x", "x - abs(x) ** 7"))
    children = [offspring(parent, seed, "recombine", mate) for seed in range(10)]
    assert {it.origin.mate for it in children} == {1}
    assert calls_solution("x + 2 * x - abs(x) ** 7") in [
        it.solution.texts["solution/a.py"] for it in children
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("1.0 * x ** 1.0 * y ** 0.0 + 0.0 * z", "x"),
        ("x * (1 + 0.0 * y) ** 0.5 * np.exp(0.0 * z)", "x"),
        ("0.0 - x / 1.0", "0.0 - x"),
    ],
)
def test_idle_parts_are_tidied_away(before, after):
    assert ast.unparse(tidied(ast.parse(before, mode="eval").body)) == after


def test_only_marked_python_with_something_to_change_can_be_mutated():
    assert sites_of(solution(SOURCE))
    assert not sites_of(solution(SOURCE.replace("EVOLVE", "")))
    assert not sites_of(solution(calls_solution("'text'")))
    assert not sites_of(solution(calls_solution("(")))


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
    assert calls_project.ok("run", "--cycles", 2)["best"]["composite"] < baseline / 2
