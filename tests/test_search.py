"""Strategies, tuning, repeatability, and a person's edit in the middle of a run."""

import itertools
import json
import random
import signal
import threading
from collections import Counter
from random import Random

import pytest
from goalrun.records import events
from goalrun.records.applying import apply
from goalrun.records.history import History
from goalrun.records.journal import Entry
from goalrun.scoring.score_line import Score
from goalrun.search.population import Population
from goalrun.search.schedule import next_strategy
from goalrun.search.strategies import STRATEGIES
from goalrun.storage.snapshots import File, Snapshot
from goalrun.tuning.constants import skeleton_of
from hypothesis import given, settings
from hypothesis import strategies as st
from support.formula import by_prompt, formula, function, is_reflection
from support.model_server import fails, says
from support.project import calls_solution, wait_for

HISTORY = "SELECT trial, cycle, parent, status, solution_hash, composite FROM trials ORDER BY trial"
BATCH_OF_8 = ("--model", "m", "--batch", 8, "--in-flight", 1, "--memory", "none")
SEARCHES = ["local", "islands", "tree", "sampling"]


def played(strategy, draw, cycles=12, minimise=False):
    """A history in which `draw` gives each trial's score, and the picks that made it."""
    history, picks = History(), []

    def record(event):
        apply(history, Entry(0, event))

    record(events.Baselined(1, "", "", "", "", {}, True, minimise, "0", Score({}, draw(None)), 0))
    for cycle in range(cycles):
        name = next_strategy(strategy, history, events.Orders())
        record(events.CycleBegan("", True, 5, 0, "", strategy=name))
        for pick in STRATEGIES[name](Population(history), Random(cycle), 5):
            picks.append(
                (pick.parent.number, pick.move, pick.mate and pick.mate.number, pick.island)
            )
            number = len(history.trials)
            record(
                events.Proposed(
                    str(number), pick.parent.number, "", origin=events.Origin(island=pick.island)
                )
            )
            record(events.Scored(number, Score({}, draw(pick.parent))))
        best = max(history.open_cycle.trials, key=lambda it: history.merit(it.line))
        record(events.CycleEnded(best.number if history.is_gain(best.line) else None, 0))
    return history, picks


@settings(max_examples=10)
@given(st.sampled_from(SEARCHES), st.integers())
def test_only_the_ranks_of_scores_matter(strategy, seed):
    def on_scale(scale, minimise=False):
        random = Random(seed)
        return played(strategy, lambda _: scale(random.random()), minimise=minimise)[1]

    assert on_scale(float) == on_scale(lambda it: 1e9 * it**5) == on_scale(lambda it: 7 - it, True)


@pytest.mark.parametrize("is_ordered", [True, False])
def test_no_search_goes_back_to_what_a_clean_up_left_behind(is_ordered):
    history = played("local", lambda parent: 5 if parent else 0, cycles=1)[0]

    def cycle(scores, kept, orders):
        apply(history, Entry(0, events.CycleBegan("", True, len(scores), 0, "", orders)))
        for number, value in enumerate(scores, len(history.trials)):
            apply(history, Entry(0, events.Proposed(str(number), 1, "")))
            apply(history, Entry(0, events.Scored(number, Score({}, value))))
        apply(history, Entry(0, events.CycleEnded(kept, 0)))

    cycle([1, 4], 6, events.Orders(clean_up=is_ordered))
    for _ in range(201):
        cycle([0.5], None, events.Orders())
    found = {it.line.composite for it in Population(history).members}
    assert found == ({1, 0.5} if is_ordered else {5, 4, 1, 0.5, 0})


def test_each_strategy_has_its_own_way_of_choosing_parents():
    def climbing(strategy):
        random = Random(0)
        return played(
            strategy,
            lambda parent: (parent.line.composite if parent else 0) + random.gauss(0, 1),
            30,
        )

    results = {name: climbing(name) for name in SEARCHES}
    parents = {name: Counter(it[0] for it in picks) for name, (_, picks) in results.items()}
    best = {name: history.incumbent.line.composite for name, (history, _) in results.items()}
    assert parents["sampling"] == {0: 150}
    assert min(best["local"], best["tree"], best["islands"]) > 2 * best["sampling"]
    assert len(parents["tree"]) > len(parents["local"])
    assert {it[3] for it in results["islands"][1]} == {0, 1, 2}
    assert {it[1] for it in results["local"][1]} == {"mutate", "recombine", "reflect"}


def test_the_default_refines_and_explores_in_turn_and_changes_on_a_stall():
    def strategies(step):
        history, _ = played(
            "adaptive", lambda parent: parent.line.composite + step if parent else 1
        )
        return [it.began.strategy for it in history.cycles[1:]]

    assert strategies(1) == ["local", "tree"] * 6
    assert strategies(-1)[::2] == ["local"] * 6 and set(strategies(-1)[1::2]) == {"tree", "islands"}


@pytest.mark.parametrize(
    ("text", "values", "filled"),
    [
        ("a - 2.5 * b + 3", [-2.5], "a + 1.0 * b + 3"),
        ("f(-2.5, '0.5')  # 1.5", [-2.5], "f(1.0, '0.5')  # 1.5"),
        ("'é' * 1e-3 + 0.5 ** a", [0.001, 0.5], "'é' * 1.0 + (-2.0) ** a"),
        ("a-2.5 + b[0] - 2.0**a", [2.5, 2.0], "a-1.0 + b[0] - (-2.0)**a"),
    ],
)
def test_constants_are_found_with_their_signs_and_written_back(text, values, filled):
    solution = Snapshot({"a.py": File(f"k = 9.5\n{calls_solution(text)}".encode())})
    skeleton = skeleton_of(solution, solution)
    assert skeleton.values == values
    assert (
        skeleton.filled([1, -2][: len(values)]).texts["a.py"]
        == f"k = 9.5\n{calls_solution(filled)}"
    )


def test_a_file_whose_lines_python_counts_differently_is_not_tuned():
    for end, values in (("\n", [2.5]), ("\r", [])):
        solution = Snapshot({"a.py": File(f"{end * 9}{calls_solution('2.5')}".encode())})
        assert skeleton_of(solution, solution).values == values


@pytest.mark.parametrize(
    ("scorer", "reached"), [("score", 1e-6), ("without_cases", 0.01), ("in_steps", 0.25)]
)
def test_a_models_skeleton_is_tuned_and_every_evaluation_is_a_trial(
    new_project, server, scorer, reached
):
    server.script = [function("2.0 * x**2.0")]
    plain, tuned = (formula(new_project(name), scorer=scorer) for name in ("plain", "tuned"))
    flags = ("cycle", "--model", "m", "--memory", "none")
    assert plain.ok(*flags, "--no-tuning")["best"]["composite"] > 0.8
    assert tuned.ok(*flags)["best"]["composite"] < reached
    ((count, ran),) = tuned.sql(
        "SELECT count(*), count(*) FILTER (runs > 0) FROM trials WHERE tunes = 1"
    )
    assert (
        plain.ok("status")["trials"] == 1
        and tuned.ok("status")["trials"] == 1 + count == 1 + ran > 5
    )
    assert len(server.requests) == 2


def test_a_hand_edit_is_not_tuned_and_a_cap_cuts_tuning_short(new_project):
    project = formula(new_project())
    project.ok("start")
    project.attempt(calls_solution("2.0 * x**2.0"))
    assert project.ok("status")["trials"] == 1
    assert project.ok("run", "--trials", 28)["trials"] == 28
    assert project.sql("SELECT count(tunes) FROM trials") == [(3,)]


def test_a_law_is_recovered_with_no_model_whatever_the_workers_and_kills(new_project):
    calm, troubled = (formula(new_project(name), start="1.0") for name in ("calm", "troubled"))
    assert calm.ok("run", "--trials", 260, "--workers", 1)["best"]["composite"] < 1e-6
    for count in (10, 30, 45, 130):
        running = troubled.spawn("run", "--trials", 260, "--workers", 3)
        wait_for(lambda count=count: len(troubled.events("Proposed")) >= count)
        running.kill()
        running.communicate()
    troubled.ok("run", "--trials", 260, "--workers", 2)
    assert troubled.sql(HISTORY) == calm.sql(HISTORY)


@pytest.mark.parametrize("search", ["adaptive", "islands"])
def test_the_same_replies_give_the_same_history_at_any_parallelism(new_project, server, search):
    random = Random(0)

    def out_of_order(request):
        threading.Event().wait(random.random() / 30)
        return by_prompt(request)

    server.script, histories = [out_of_order], []
    for count in (1, 4):
        project = formula(new_project(f"by{count}"))
        project.ok(
            "run",
            "--model",
            "m",
            "--cycles",
            5,
            "--batch",
            6,
            "--search",
            search,
            "--workers",
            count,
            "--in-flight",
            count,
        )
        histories.append(project.sql(HISTORY))
    assert histories[0] == histories[1] and len({it[2] for it in histories[0]}) > 3


def test_calls_are_in_flight_together_and_an_outage_loses_none_that_were_paid_for(
    new_project, server
):
    together = threading.Barrier(4, timeout=20)
    server.script = [lambda request: fails(401) if together.wait() == 0 else by_prompt(request)]
    project, flags = formula(new_project()), ("--model", "m", "--in-flight", 4, "--memory", "none")
    project.error(5, "cycle", *flags)
    server.script = [by_prompt]
    project.ok("cycle", *flags)
    assert (len(server.requests), project.ok("status")["trials"]) == (5, 4)


def test_a_long_cycle_builds_on_its_own_trials_whatever_the_timing(new_project, server):
    def unevenly(request):
        threading.Event().wait(random.random() / 30)
        return by_prompt(request)

    flags = ("--model", "m", "--in-flight", 2, "--batch", 48, "--memory", "none", "--no-tuning")
    steady, broken = formula(new_project("steady")), formula(new_project("broken"))
    server.script = [by_prompt]
    steady.ok("cycle", *flags)
    server.script = [*[unevenly] * 38, fails(401), unevenly]
    broken.error(5, "cycle", *flags)
    broken.ok("cycle", *flags, "--workers", 1)
    query = "SELECT parent, solution_hash, composite FROM trials WHERE trial > 0 ORDER BY trial"
    history = steady.sql(query)
    assert broken.sql(query) == history
    parents = [it[0] for it in history]
    assert set(parents[:32]) == {0} and 0 < max(parents[32:]) <= 32 - 16
    assert broken.ok("replay")["ok"]


def test_a_winner_whose_parent_failed_its_second_run_is_kept_and_reported(new_project, server):
    project = formula(new_project(), prose="Scoring must be deterministic.")
    lucky = function("3.7 * x**2.5 + hash(__import__('os').urandom(8)) / 1e27")
    order = itertools.count()

    def answer(request):
        if is_reflection(request):
            return by_prompt(request)
        if "urandom" in request["messages"][0]["content"].rpartition("## The solution")[2]:
            return function("3.7001 * x**2.5")
        return function(f"x + {place}") if (place := next(order)) else lucky

    server.script = [answer]
    flags = ("--model", "m", "--in-flight", 2, "--batch", 48, "--search", "local", "--no-tuning")
    reply = project.goalrun("cycle", *flags, "--json")
    assert (reply.json["status"], reply.json["parent"]["score"]) == ("kept", None)
    assert "is behind" not in reply.err
    elite = json.loads(project.read(".goalrun/elites/cycle-1/elite.json"))
    assert elite["lineage"][1]["composite"] is None
    project.ok("report")
    project.ok("traces", "--out", "traces.jsonl")


def test_one_reply_that_declines_costs_a_batch_one_trial(new_project, server):
    server.script = [by_prompt, by_prompt, says("Blocked: no data"), by_prompt]
    project = formula(new_project())
    project.ok("cycle", *BATCH_OF_8)
    rows = project.sql("SELECT reason FROM trials WHERE trial > 0")
    assert len(rows) == 8 and rows[2] == ("it declined (blocked): no data",)


def test_a_resumed_cycle_keeps_its_time_and_obeys_a_lower_cap(new_project, server):
    def slowly(request):
        threading.Event().wait(0.3)
        return by_prompt(request)

    server.script = [slowly] * 4 + [fails(401), by_prompt]
    project = formula(new_project())
    project.error(5, "run", "--trials", 50, *BATCH_OF_8)
    assert project.ok("run", "--cycles", 0, *BATCH_OF_8)["cycles"] == 0
    assert project.ok("run", "--trials", 6, *BATCH_OF_8)["trials"] == 6
    assert project.sql("SELECT seconds > 1.2 FROM cycles WHERE cycle = 1") == [(True,)]
    assert project.ok("replay")["ok"]


def test_calls_in_flight_cannot_pass_the_token_cap_together(new_project, server):
    def spendthrift(request):
        answer = by_prompt(request)
        answer.body = answer.body.replace(
            '"completion_tokens": 20', f'"completion_tokens": {request["max_completion_tokens"]}'
        )
        threading.Event().wait(0.05)
        return answer

    server.script, project = [spendthrift], formula(new_project())
    project.write("goalrun.yaml", "reply_tokens: 1000")
    assert (
        3000
        < project.ok("run", "--model", "m", "--in-flight", 8, "--max-tokens", 5000)["tokens"]
        <= 5000
    )


def test_several_models_share_a_campaign_each_with_its_own_settings(new_project, server):
    server.script, project = [by_prompt], formula(new_project())
    models = [
        {"name": "small", "weight": 4, "temperature": 0.2},
        {"name": "big", "input_price": 9000, "output_price": 0},
    ]
    project.write(
        "goalrun.yaml",
        f"model: {json.dumps(models)}\ntemperature: 0.9\nreflector: wise\ninput_price: 0\noutput_price: 0",
    )
    status = project.ok("run", "--cycles", 3, "--batch", 10)
    calls = Counter((it["model"], it["temperature"]) for it in server.requests)
    assert calls["small", 0.2] > calls["big", 0.9] > 0 and calls["wise", 0.9] and len(calls) == 3
    assert status["dollars"] == pytest.approx(0.9 * calls["big", 0.9])
    assert project.sql("SELECT count(*) FROM trials WHERE model = 'big'") == [(calls["big", 0.9],)]


def test_an_edit_in_mid_run_is_compared_with_its_parent_and_searched_from(new_project):
    project = formula(new_project())
    project.ok("start")
    running = project.spawn("run", "--cycles", 10**6, "--no-tuning", "--batch", 4)
    try:
        wait_for(lambda: project.ok("status")["cycles"] >= 2)
        edit = calls_solution("-77 * x")
        while project.read(project.solution) != edit:  # a checkout may just have begun
            project.edit(edit)
            cycles = project.ok("status")["cycles"]
            wait_for(lambda cycles=cycles: project.ok("status")["cycles"] > cycles + 1)
        assert not project.sql("SELECT 1 FROM cycles WHERE NOT proposer_sandboxed")
        mine = project.ok("cycle", "-m", "A hunch")
        wait_for(lambda: project.ok("status")["cycles"] > mine["cycle"])
        assert running.poll() is None
    finally:
        running.send_signal(signal.SIGINT)
        running.communicate()
    assert (
        mine["status"] == "discarded"
        and mine["score"]["composite"] > mine["parent"]["score"]["composite"]
    )
    assert project.sql(f"SELECT status FROM trials WHERE trial = {mine['parent']['trial']}") == [
        ("kept",)
    ]
    assert project.sql(f"SELECT DISTINCT parent FROM trials WHERE cycle = {mine['cycle'] + 1}") == [
        (mine["trial"],)
    ]
    project.ok("restore")
    assert project.read(project.solution) == edit


@pytest.mark.parametrize("scorer", ["score", "without_cases", "in_steps"])
def test_the_search_goes_on_from_a_persons_long_edit(new_project, scorer):
    project = formula(new_project(), scorer=scorer)
    padding = "\n".join(f"def unused{n}(): return [None, None, None]" for n in range(400))
    project.ok("run", "--trials", 26)
    mine = project.attempt(calls_solution("3.7 * x ** 2.5", padding))
    assert mine["status"] == "kept"
    cycle = project.ok("cycle", "--batch", 1, "--no-tuning", "--search", "local")["cycle"]
    assert project.sql(f"SELECT parent FROM trials WHERE cycle = {cycle}") == [(mine["trial"],)]
