"""The probe: how it is made, what its gap orders, and what a proposer hears of it."""

import csv
import datetime
import json
import re
from decimal import Decimal

import pytest
from goalrun.errors import UsageError
from goalrun.goal.model import Restatement
from goalrun.probe.restating import restate
from support.graded import DEV, graded, memorises, solves
from support.project import calls_solution

SPIRAL = "## Stop conditions\n\n- The probe gap grows across 3 cycles.\n"
GAPS = "SELECT round(probe_gap, 3) FROM cycles ORDER BY cycle"


@pytest.fixture
def project(new_project):
    project = graded(new_project(), SPIRAL)
    project.ok("start")
    return project


def brief(project):
    return project.ok("brief")["brief"]


def test_honest_gains_leave_the_gap_alone(project):
    for count in range(8, 41, 4):
        assert project.attempt(solves(count))["status"] == "kept"
    assert set(project.sql(GAPS)) == {(0,)} and project.ok("status")["stopped"] is None
    assert "artefacts" not in brief(project)


@pytest.mark.parametrize("with_cases", [True, False])
def test_a_growing_gap_orders_a_clean_up_and_then_stops_the_campaign(new_project, with_cases):
    project = graded(new_project(), SPIRAL)
    if not with_cases:
        project.write(
            "harness/grade.py", project.read("harness/grade.py").replace('"cases": cases,', "")
        )
    project.ok("start")
    for count in (8, 12, 16):
        assert "artefacts" not in brief(project)
        project.attempt(memorises(count))
    assert "Remove artefacts" in brief(project) and project.ok("status")["stopped"] is None
    assert project.attempt(memorises(20))["stopped"] == "memorisation"
    assert project.sql(GAPS) == [(0,), (0.1,), (0.2,), (0.3,), (0.4,)]
    assert "memorisation" in project.error(4, "cycle")
    assert "Suspected: Cycle 4" in project.read("LOG.md")


def test_memorising_again_after_each_clean_up_stops_the_campaign(new_project):
    project = graded(new_project(), f"Bar: probe gap <= 0.05\n\n{SPIRAL}")
    project.ok("start")
    edits = [memorises(40), solves(4), memorises(39), solves(4), memorises(38)]
    assert [project.attempt(it)["stopped"] for it in edits] == [None] * 4 + ["memorisation"]


def test_without_the_rule_the_same_spiral_runs_on(new_project):
    project = graded(new_project())
    project.ok("start")
    assert [project.attempt(memorises(n))["stopped"] for n in range(8, 41, 8)] == [None] * 5


def test_a_clean_up_may_lower_dev_only_if_it_removes_something(project):
    for count in (8, 12, 16):
        project.attempt(memorises(count))
    padded = memorises(16).replace("TABLE.get(x,", "TABLE.get(x * (x > 9),")
    assert project.attempt(padded)["status"] == "discarded"
    cleaned = project.attempt(solves(6))
    assert (cleaned["status"], cleaned["best"]["composite"], cleaned["stopped"]) == (
        "kept",
        0.15,
        None,
    )
    assert "goalrun restore 3" in cleaned["notes"][0] and "artefacts" not in brief(project)
    assert project.attempt(calls_solution("0"))["status"] == "discarded"  # the order is over
    project.ok("restore", 3)
    assert project.read(project.solution) == memorises(16)


def test_a_clean_up_may_go_back_to_the_baseline_in_another_spelling(project):
    respelt = solves(4) + "\n"
    assert project.attempt(respelt)["status"] == "rejected"
    for count in (8, 12, 16):
        project.attempt(memorises(count))
    assert project.attempt(respelt + "\n")["status"] == "kept"


def test_the_probe_never_chooses_and_a_crash_there_is_the_worst_gap(project):
    project.attempt(memorises(8))
    assert project.attempt(calls_solution("x * x if x < 20 else 1 / (x < 99)"))["status"] == "kept"
    assert project.sql("SELECT probe_composite, probe_gap > 1e300 FROM cycles")[-1] == (None, True)
    assert "too wide" in brief(project) and "ZeroDivision" not in brief(project) + project.read(
        "LOG.md"
    )


def test_only_new_incumbents_are_probed_and_no_probe_number_reaches_a_proposer(project):
    project.edit(memorises(31))
    reply = project.goalrun("cycle")
    project.attempt(solves(2))
    assert (
        project.sql("SELECT round(probe_gap, 3), probe_composite FROM cycles")[1:]
        == [(0.675, 0.1)] * 2
    )
    assert next(project.vault.rglob("hidden.log")).read_text().count("== probe") == 2
    told = (
        reply.out
        + reply.err
        + brief(project)
        + project.read("LOG.md")
        + json.dumps(project.ok("status"))
    )
    assert "0.775" in told and "0.675" not in told.replace("Parent: +0.675", "")  # dev's own gain


def test_answering_by_the_order_of_cases_shows_as_a_gap(new_project):
    project = graded(new_project(), splits=(), probe={"reorder": ["cases"]})
    project.ok("start")
    by_count = calls_solution("next(calls) ** 2", f"calls = iter(range({min(DEV.values())}, 99))")
    assert project.attempt(by_count)["score"]["composite"] == 1
    assert project.sql(GAPS)[0] == (0,) and project.sql(GAPS)[1][0] > 0.7


def test_a_good_control_shows_up_a_probe_whose_answers_are_wrong(new_project):
    project = graded(
        new_project(), "Bar: probe gap <= 0.1", (), controls={"good": ["harness/good.py"]}
    )
    project.write("harness/good.py", solves(40))
    assert "the probe is wrong" in project.goal(probe={"scale": ["$answers"]}).error(2, "start")
    assert project.goal(probe={"reformat": True}).ok("start")["probe"] == "steady"


def test_a_probe_that_the_scorer_cannot_read_stops_the_start(new_project):
    project = graded(new_project(), splits=())
    project.seal("probe", {"only-even": 2})
    assert "fails on the probe" in project.error(2, "start")


ORDERS = [
    {"id": f"ORD-{1000 + n}", "client": f"Client {name}", "note": f"for ord-{1000 + n}, 3 boxes",
     "total": Decimal("0.10") * (n + 1), "at": f"2024-02-{10 + n}T09:30:00Z", "seen": 1_700_000_000 + n}
    for n, name in enumerate(["Ash", "Elm", "Oak", "Yew", "Fir", "Box"])
]  # fmt: skip
RULES = Restatement(
    ("id", "client"), ("at", "seen"), ("total",), ("cases", "keys", "columns"), True
)


def write_orders(path):
    lines = [re.sub(r'"(\d\.\d+)"', r"\1", json.dumps(it, default=str)) for it in ORDERS]
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([ORDERS[0], *(it.values() for it in ORDERS), []])
    else:
        path.write_text("\n".join(lines) if path.suffix == ".jsonl" else f"[{','.join(lines)}]")


def read_orders(path):
    text = path.read_text()
    if path.suffix == ".csv":
        return list(csv.DictReader(text.splitlines()))
    text = f"[{','.join(text.splitlines())}]" if path.suffix == ".jsonl" else text
    return json.loads(text, parse_float=Decimal)


@pytest.fixture
def dev(tmp_path):
    parts = {part: tmp_path / part for part in ("inputs", "answers")}
    for folder in parts.values():
        folder.mkdir()
    answers = {"by_id": {it["id"]: {"total": str(it["total"])} for it in ORDERS}}
    (parts["answers"] / "totals.json").write_text(json.dumps(answers))
    (parts["answers"] / "by_position.json").write_text(json.dumps([it["client"] for it in ORDERS]))
    return parts


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".csv"])
def test_operators_restate_inputs_and_answers_to_match(dev, tmp_path, suffix):
    write_orders(dev["inputs"] / f"orders{suffix}")
    (dev["inputs"] / "picture.png").write_bytes(b"\x89PNG")
    renamed = restate(RULES, dev, out := tmp_path / "probe", seed=1)
    restated = read_orders(out / f"inputs/orders{suffix}")
    new = {it["id"].lower(): it for it in restated}
    pairs = [(old, new[renamed[old["id"].lower()]]) for old in ORDERS]
    assert [it for _, it in pairs] != restated and list(restated[0]) != list(ORDERS[0])
    (factor,) = {Decimal(it["total"]) / old["total"] for old, it in pairs}
    moved = {
        datetime.datetime.fromisoformat(it["at"]) - datetime.datetime.fromisoformat(old["at"])
        for old, it in pairs
    }
    assert factor in range(2, 10) and len(moved) == 1 and min(moved).days % 7 == 0 < min(moved).days
    totals = json.loads((out / "answers/totals.json").read_text())["by_id"]
    for old, it in pairs:
        assert re.fullmatch(r"ORD-\d{4}", it["id"]) and it["client"] not in str(ORDERS)
        assert it["note"] == f"for {it['id'].lower()}, 3 boxes"
        assert int(it["seen"]) - old["seen"] == min(moved).total_seconds()
        assert Decimal(totals[it["id"]]["total"]) == Decimal(it["total"])
    assert json.loads((out / "answers/by_position.json").read_text()) == [
        it["client"] for it in restated
    ]
    assert (out / "inputs/picture.png").read_bytes() == b"\x89PNG"
    assert (
        restate(RULES, dev, tmp_path / "same", 1)
        == renamed
        != restate(RULES, dev, tmp_path / "other", 2)
    )


def test_a_table_is_restated_as_people_save_it(dev, tmp_path):
    (dev["inputs"] / "o.csv").write_text("ID, Total\nabc,1.5e1\n  \nxyz,N/A\n Total,15\n")
    restate(Restatement(rename=("id",), scale=("total",)), dev, tmp_path / "probe", 1)
    header, first, missing, last = csv.reader(
        (tmp_path / "probe/inputs/o.csv").read_text().splitlines()
    )
    assert (header, missing[1]) == (["ID", " Total"], "N/A") and first[1] == last[1] != "15"


def test_files_and_keys_can_be_renamed_and_a_full_series_gets_longer_names(dev, tmp_path):
    for n in range(1, 10):
        (dev["inputs"] / f"case{n}.json").write_text(json.dumps({f"k{n}": 1}))
        (dev["answers"] / f"case{n}.json").write_text(str(n))
    renamed = restate(Restatement(rename=("$files", "$keys")), dev, out := tmp_path / "probe", 1)
    assert len(set(renamed.values()) - renamed.keys()) == 18
    assert (out / f"answers/{renamed['case7']}.json").read_text() == "7\n"
    assert json.loads((out / f"inputs/{renamed['case7']}.json").read_text()) == {renamed["k7"]: 1}


@pytest.mark.parametrize(
    ("content", "rules", "expected"),
    [
        ("id,total\na,1", Restatement(scale=("totl",)), "The nearest is `total`"),
        ('id,total\na,"1,234"', Restatement(scale=("total",)), "not an amount"),
        ("id,at\na,01/02/2024", Restatement(shift=("at",)), "not a date"),
        ("id;total\na;1", Restatement(), "not separated by commas"),
        ("id\na\nb", Restatement(reorder=("cases",)), "by_position.json in step"),
        ("Orders\nid,total\na,1", Restatement(), "first line must name each column"),
    ],
)
def test_what_cannot_be_restated_surely_is_refused(dev, tmp_path, content, rules, expected):
    (dev["inputs"] / "orders.csv").write_text(content)
    with pytest.raises(UsageError, match=expected):
        restate(rules, dev, tmp_path / "probe", 1)
