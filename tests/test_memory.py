"""What a model is told of earlier cycles, what a black box withholds, and what is saved of a search."""

import json

import pytest
from support.formula import by_prompt, formula, function, is_reflection
from support.model_server import says
from support.project import calls_solution

MODEL = ("--model", "m", "--no-tuning")


@pytest.fixture
def project(new_project, server):
    server.script = [by_prompt]
    return formula(new_project())


def proposing(server):
    return [it["messages"][0]["content"] for it in server.requests if not is_reflection(it)]


def test_by_default_a_separate_reflector_keeps_notes_for_the_next_cycle(project, server):
    server.script = [
        function("3 * x**2"),
        says("Lesson: powers help\nNotes: Raise the power."),
        by_prompt,
    ]
    project.ok("run", "--cycles", 2, *MODEL)
    assert [is_reflection(it) for it in server.requests] == [False, True, False, True]
    assert "+    return 3 * x**2" in server.prompts[1]
    assert "Raise the power." in server.prompts[2] and "Raise the power." in server.prompts[3]
    assert "Reflection: powers help" in project.read("LOG.md")
    project.ok("cycle", "--memory", "none", *MODEL)
    assert len(server.requests) == 5 and "learnt" not in server.prompts[4]


@pytest.mark.parametrize("reflection", ["Notes: " + "very " * 9000, "unlabelled " * 9000, ""])
def test_prompts_stay_bounded_whatever_the_reflector_says(project, server, reflection):
    server.script = [
        lambda request: says(reflection) if is_reflection(request) else by_prompt(request)
    ]
    project.ok("run", "--cycles", 25, *MODEL)
    assert max(map(len, server.prompts)) < 4500


def test_the_concept_library_is_a_persons_to_read_and_edit(project, server):
    server.script = [function("2 * x"), says("Concept: Scale: <b>bigger</b> is better"), by_prompt]
    flags = ("cycle", "--memory", "concepts", *MODEL)
    project.ok(*flags)
    assert project.read("CONCEPTS.md").endswith("- Scale: \\<b\\>bigger\\</b\\> is better\n")
    edited = "\ufeff# Concepts\r\n\r\n* Kepler: periods go as\r\n  a power".encode()
    (project.root / "CONCEPTS.md").write_bytes(edited)
    server.script = [function("4 * x**2"), says("Concept: Powers: try them"), by_prompt]
    project.ok(*flags)
    assert (
        "- Kepler: periods go as a power" in proposing(server)[1]
        and "bigger" not in proposing(server)[1]
    )
    assert (project.root / "CONCEPTS.md").read_bytes() == edited + b"\n- Powers: try them\n"
    project.write("CONCEPTS.md", "".join(f"- Idea {n}: {'word ' * 30}\n" for n in range(2000)))
    project.ok(*flags)
    assert 4000 < len(proposing(server)[2]) < 7000


def test_independent_samples_hear_nothing_of_each_other(project, server):
    project.ok("run", "--cycles", 3, "--search", "sampling", *MODEL)
    assert len({it.replace(f"Cycle {n}", "") for n, it in enumerate(server.prompts, 1)}) == 1


def test_a_batch_asks_for_each_kind_of_edit(project, server):
    project.ok("run", "--cycles", 3, "--batch", 8, *MODEL)
    asks = ("one bounded change", "## A second solution", "Diagnosis:")
    assert all(any(ask in it for it in proposing(server)) for ask in asks)
    assert project.sql("SELECT DISTINCT operator FROM trials WHERE mate IS NOT NULL") == [
        ("recombine",)
    ]


@pytest.mark.parametrize("flags", [[], ["--black-box"]])
def test_a_black_box_withholds_what_the_problem_is(project, server, flags):
    project.write("spec.md", "Kepler's third law.")
    project.edit('"""Planets."""\n' + calls_solution("x  # in years").replace("x", "radius"))
    project.ok("start")
    project.attempt(
        project.read(project.solution).replace(
            "return radius", "comet = 2\n    return comet * radius"
        ),
        "-m",
        "Halley",
    )
    assert project.ok("run", "--cycles", 6, "--batch", 3, *flags, *MODEL)["best_trial"] > 1
    words = [
        "orbital",
        "Kepler",
        "Planets",
        "years",
        "radius",
        "def square",
        "law.py",
        "Halley",
        "comet",
    ]
    assert [it for it in words if it in "".join(server.prompts)] == ([] if flags else words)
    assert project.read(project.solution).startswith(
        '"""Planets."""'
    ) and "def square(radius)" in project.read(project.solution)


def test_elites_are_saved_by_label_and_the_closing_report_gives_the_rule(new_project, server):
    project = formula(new_project(), prose="Budget: 3 cycles.", minimise=True)
    replies = [function("2 * x"), function("x / 9"), function("4 * x**2")]
    server.script = [
        lambda it: (
            says("Lesson: grow\nNotes: A power law.") if is_reflection(it) else replies.pop(0)
        )
    ]
    project.ok("run", "--search", "local", *MODEL)
    assert [it["label"] for it in project.ok("elites")] == ["cycle-0", "cycle-1", "cycle-3"]
    elite = json.loads(project.read(".goalrun/elites/cycle-3/elite.json"))
    assert [it["trial"] for it in elite["lineage"]] == [3, 1, 0] and elite["reflection"] == "grow"
    assert elite["evaluation"]["composite"] == project.ok("status")["best"]["composite"]
    assert project.read(".goalrun/elites/cycle-3/files/solution/law.py") == calls_solution(
        "4 * x**2"
    )
    rule = project.read("LOG.md").partition("### The design rule")[2]
    assert "return 4 * x**2" in rule and "came from trial 1" in rule and "A power law." in rule
    project.ok("restore", "cycle-1")
    assert project.read(project.solution) == calls_solution("2 * x")

    assert project.ok("traces", "--out", "tune.jsonl")["traces"] == 2
    chats = [json.loads(it)["messages"] for it in project.read("tune.jsonl").splitlines()]
    assert [it[0]["content"] for it in chats] == proposing(server)[::2]
    assert [it["role"] for it in chats[1]] == ["user", "assistant"] and "4 * x**2" in chats[1][1][
        "content"
    ]
    assert "new file" in project.error(2, "traces", "--out", "goal.md")
