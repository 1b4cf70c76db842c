"""Looking at a campaign from the terminal: trials, views, CSV and progress."""

import csv
import io
import logging
import re

import duckdb
import pytest
from goalrun.cli.output import Progress
from goalrun.records.tables import TABLES
from goalrun.records.views import VIEWS
from support.model_server import says
from support.project import REPOSITORY, calls_solution, files_solution

ESCAPE = "\x1b]0;title\x07\x1b[2J"
FORMULA = '=HYPERLINK("x")'
MANUAL = (REPOSITORY / "docs/records.md").read_text()


@pytest.fixture
def worked(project):
    project.ok("start")
    project.attempt(files_solution("0", f"print({ESCAPE!r})  # {ESCAPE}"), "-m", f"zero {ESCAPE}")
    project.attempt(f"raise SystemExit({'broken ' + ESCAPE!r})", "-m", FORMULA)
    project.attempt(files_solution("x * x"), "-m", "square")
    return project


def test_any_trial_can_be_shown_compared_and_restored(worked):
    best = worked.ok("show")
    assert (best["trial"], best["parent"], best["status"]) == (3, 0, "kept")
    assert best["sandbox"] and best["image"] and best["seeds"] and "GiB" in best["limits"]
    assert best["frozen_files"] == worked.sql("SELECT frozen_hash FROM epochs")[0][0]
    for name, trial in {"last": 3, "baseline": 0, "2": 2, best["solution"][:8]: 3}.items():
        assert worked.ok("show", name)["trial"] == trial
    assert "+squares = {name: x * x" in worked.goalrun("diff").out
    assert "-squares = {name: 0" in worked.goalrun("diff", 3, 1).out
    assert "baseline" in worked.goalrun("diff", 0).out
    assert "broken" in worked.goalrun("log", 2).out
    assert "printed nothing" in worked.goalrun("log").out
    for command in ("show", "diff", "log"):
        assert "from 0 to 3" in worked.error(2, command, 4)

    for words in (("show", 1), ("show", 2), ("diff", 1), ("log", 1), ("log", 2)):
        printed = worked.goalrun(*words).out
        assert "[2J" in printed and not re.search("[\x07\x1b]", printed), words
    worked.ok("restore", 2)
    assert worked.read(worked.solution).startswith("raise SystemExit")


def test_views_examples_and_csv(worked):
    assert worked.sql("SELECT trial FROM kept") == [(0,), (3,)]
    assert worked.sql("SELECT best FROM best_so_far") == [(0.25,), (0.25,), (0.25,), (1,)]
    assert worked.sql("SELECT score FROM category_scores WHERE category = 'odd' ORDER BY cycle") == [
        (0,), (0,), (0,), (1,),
    ]  # fmt: skip
    assert worked.sql("SELECT status, trials, first_trial FROM failures") == [("failed", 1, 2)]

    examples = re.findall(r"^SELECT .*?;", MANUAL, re.S | re.M)
    assert len(examples) >= len(VIEWS)
    with duckdb.connect(worked.root / ".goalrun/results.duckdb", read_only=True) as file:
        for query in examples:
            assert file.execute(query).fetchall() == worked.sql(query)

    query = "SELECT hypothesis, -1.5 AS loss, ' @x' AS \"+name\" FROM trials WHERE trial > 1"
    assert list(csv.reader(io.StringIO(worked.goalrun("sql", "--csv", query).out))) == [
        ["hypothesis", "loss", "'+name"],
        [f"'{FORMULA}", "-1.5", "' @x"],
        ["square", "-1.5", "' @x"],
    ]


def test_the_manual_names_every_table_column_and_view():
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)", MANUAL, re.M))
    assert VIEWS.keys() <= rows.keys()
    for table, columns in TABLES.items():
        assert re.findall(r"`(\w+)`", rows[table]) == list(columns)


def test_a_piped_run_prints_plain_progress_and_a_trial_keeps_its_reply(calls_project, server):
    calls_project.write("goalrun.yaml", "memory: recent\ntuning: false\nbatch: 1")
    reply = f"Hypothesis: square {ESCAPE}\n\nsolution/law.py\n```\n{calls_solution('x * x')}```"
    server.script = [says(reply)]
    prices = ("--input-price", 1000, "--output-price", 1000)
    run = calls_project.goalrun("run", "--cycles", 1, "--model", "scripted", *prices)
    assert "proposes · best 0.25\n" in run.err and not re.search("[\r\x1b]", run.err + run.out)
    shown = calls_project.ok("show")
    assert (shown["model"], shown["reply"]) == ("scripted", reply)
    assert "\x1b" not in calls_project.goalrun("show").out
    assert calls_project.sql("SELECT * FROM spend") == [("proposer", "scripted", 1, 100, 20, 0.12)]

    slow = calls_solution("x", "import time; time.sleep(1.1)")
    server.script = [says(f"solution/law.py\n```\n{it}```") for it in (calls_solution("0"), slow)]
    run = calls_project.goalrun("run", "--cycles", 3, "--model", "scripted", *prices)
    pace = r"best 1 · [\d.]+ (trials/s|s a trial) · ≤ \d+ s left · \d+ tokens \$0\.\d\d\n"
    assert re.search(pace, run.err)


def test_the_live_line_keeps_the_pace_in_view(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("COLUMNS", "50")
    progress, pace = Progress(), "best 0.5 · 3.0 trials/s · stall rule"
    for second, text, it in [
        (1, "Cycle 12: a long name proposes · %s", pace),
        (2, "Asking %s", "m"),
    ]:
        record = {"levelno": logging.DEBUG, "msg": text, "args": (it,), "created": second}
        progress.emit(logging.makeLogRecord(record))
    assert terminal.getvalue().split("\r\x1b[K") == [pace, f"Asking m · {pace}"]


def test_an_error_names_a_log_that_holds_what_came_before(project):
    project.write("harness/score.py", "print('nothing')")
    reply = project.goalrun("start")
    assert reply.code == 2 and "This command's log is .goalrun/last-error.log" in reply.err
    assert "Scoring the baseline" in project.read(".goalrun/last-error.log")
