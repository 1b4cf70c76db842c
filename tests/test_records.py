"""The journal, and the DuckDB tables and LOG.md that are derived from it."""

import json
import shutil
import signal
import subprocess
import sys

import duckdb
import pytest
from goalrun.campaign import Campaign
from goalrun.controller import controlling
from goalrun.errors import EnvironmentFaultError
from goalrun.records import events
from markdown_it import MarkdownIt
from support.forging import rechained
from support.project import calls_solution, files_solution, wait_for

HISTORY = "SELECT trial, cycle, status, solution_hash, composite FROM trials ORDER BY trial"
SLOW = "import time; time.sleep(0.02)"


@pytest.fixture
def worked(project):
    project.ok("start")
    for solution in (files_solution("0"), "1 / 0", files_solution("x * x")):
        project.attempt(solution)
    return project


def test_the_tables_hold_every_trial_and_cycle(worked):
    assert worked.sql("SELECT trial, cycle, status, composite FROM trials") == [
        (0, 0, "kept", 0.25), (1, 1, "discarded", 0), (2, 2, "failed", None), (3, 3, "kept", 1),
    ]  # fmt: skip
    query = "SELECT cycle, composite, failing_count, probe_gap, categories['odd'] FROM cycles"
    assert worked.sql(query)[2:] == [(2, 0.25, 3, None, 0), (3, 1, 0, None, 1)]
    with duckdb.connect(worked.root / ".goalrun/results.duckdb", read_only=True) as file:
        assert file.execute(HISTORY).fetchall() == worked.sql(HISTORY)
        # DuckDB 1.0 cannot read a list column whose elements have no storage.
        stored = "SELECT count(*) FROM pragma_storage_info('trials') WHERE column_name = 'stages'"
        assert file.execute(f"{stored} AND segment_type = 'DOUBLE'").fetchone() == (1,)


def test_a_query_cannot_change_the_record_and_always_gives_json(worked):
    assert "only be read" in worked.error(2, "sql", "DELETE FROM trials")
    assert worked.sql("SELECT count(*), 1.5, 'nan'::DOUBLE, DATE '2020-01-02' FROM trials") == [
        (4, 1.5, None, "2020-01-02")
    ]


def test_derived_records_are_rebuilt_from_the_journal(worked):
    log = worked.read("LOG.md")
    for name in ("LOG.md", ".goalrun/results.duckdb"):
        (worked.root / name).unlink()
    worked.ok("start")
    assert worked.read("LOG.md") == log and (worked.root / ".goalrun/results.duckdb").exists()


def test_notes_in_the_log_are_kept_and_text_stays_text(worked):
    worked.write("LOG.md", worked.read("LOG.md") + "\nMy own note.\n")
    message = "<script>x</script> ![i](u) **b** \x1b[2J\n## Cycle 99"
    worked.edit(files_solution("1", before="'''\n```\n# Heading\n'''"))
    printed = worked.goalrun("cycle", "-m", message).out
    page = MarkdownIt().render(worked.read("LOG.md"))
    assert page.count("<h2>") == 5 and page.count("<h1>") == 1 and "My own note." in page
    assert not any(
        it in page + printed.replace("<script", "") for it in ("<script", "<img", "<strong", "\x1b")
    )


def test_a_held_results_file_or_an_unwritable_log_does_not_disturb_a_cycle(worked):
    hold = "import duckdb; held = duckdb.connect('.goalrun/results.duckdb'); print(flush=True); input()"
    (worked.root / "LOG.md").unlink()
    (worked.root / "LOG.md").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=worked.root, **pipes) as notebook:
        notebook.stdout.readline()
        assert worked.attempt(files_solution("1"))["cycle"] == 4
        with duckdb.connect(worked.root / ".goalrun/results.duckdb", read_only=True) as file:
            assert file.execute("SELECT max(cycle) FROM cycles").fetchone() == (4,)
        notebook.communicate(b"\n")


def test_a_torn_last_line_is_repaired(worked):
    with worked.journal.open("a") as file:
        file.write('{"hash":"12')
    assert worked.ok("status")["cycles"] == 3
    assert worked.attempt(files_solution("1"))["cycle"] == 4
    assert all(json.loads(line) for line in worked.journal.read_text().splitlines())


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda text: text.replace("0.25", "0.95", 1), "line 2 has been altered"),
        (lambda text: rechained(text.replace("0.25", "0.95", 1))[0], "rewritten"),
        (lambda text: rechained(text.partition("\n")[2])[0], "line 1 is out of place"),
        (lambda text: rechained(text + text.splitlines()[-1])[0], "goalrun did not write"),
        (lambda text: "".join(text.splitlines(True)[:5]), "cut short"),
    ],
)
def test_an_altered_history_is_void(worked, damage, expected):
    original = worked.journal.read_text()
    assert rechained(original)[0] == original
    worked.journal.write_text(damage(original))
    assert expected in worked.error(3, "status")
    assert expected in worked.error(3, "cycle")


def test_its_own_lines_after_the_anchor_are_believed(worked):
    (anchor,) = worked.vault.glob("campaigns/*/anchors/*.json")
    before = anchor.read_bytes()
    worked.attempt(files_solution("1"))
    anchor.write_bytes(before)  # as a kill would leave it
    assert worked.ok("status")["cycles"] == 4 and worked.ok("verify", "--no-scoring")["ok"]


def test_a_copy_of_the_folder_goes_its_own_way_unless_it_was_cut_short(worked):
    worked.attempt(files_solution("2"))
    original = worked.root
    copies = [shutil.copytree(original, worked.base / "whole"), worked.base / "cut"]
    worked.attempt(files_solution("3"))
    worked.root = copies[0]
    assert [worked.attempt(files_solution(it))["cycle"] for it in "45"] == [5, 6]
    shutil.copytree(copies[0], copies[1])
    shutil.rmtree(copies[0])
    shutil.copytree(original, copies[0])  # afresh, where another branch has been
    assert worked.attempt(files_solution("6"))["cycle"] == 6
    worked.root = copies[1]
    worked.journal.write_text("".join(worked.journal.read_text().splitlines(True)[:-8]))
    assert "cut short" in worked.error(3, "status")
    worked.root = original.rename(worked.base / "moved")
    assert worked.ok("status")["cycles"] == 5 and worked.ok("verify", "--no-scoring")["ok"]
    worked.ok("restore")
    assert worked.read(worked.solution) == files_solution("3").lstrip("\n")


def test_an_older_state_cannot_be_put_back_in_the_same_folder(worked):
    backup = shutil.copytree(worked.root, worked.base / "backup")
    worked.attempt(files_solution("2"))
    shutil.copytree(backup / ".goalrun", worked.root / ".goalrun", dirs_exist_ok=True)
    assert "new folder" in worked.error(3, "status")
    worked.root = backup
    assert worked.ok("status")["cycles"] == 3


def test_a_run_outlives_its_terminal_and_says_when_its_result_is_lost(new_project):
    project = searching(new_project, "unheard")
    command = [sys.executable, "-m", "goalrun", "run", "--trials", "2"]
    with open("/dev/full", "w") as full:
        assert subprocess.run(command, cwd=project.root, stderr=full).returncode == 0
        lost = subprocess.run(command, cwd=project.root, stdout=full, stderr=subprocess.PIPE)
    assert (lost.returncode, project.ok("status")["trials"]) == (
        5,
        2,
    ) and b"No space" in lost.stderr


def test_no_line_follows_one_that_ctrl_c_cut_into(worked, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with controlling(Campaign(worked.root)) as controller:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(controller.campaign.journal, "_advance", interrupt)
            controller.record(events.Voided("a long line " * 20))
        with pytest.raises(EnvironmentFaultError):
            controller.record(events.CheckoutBegan())
    assert worked.ok("status")["cycles"] == 3


def test_nothing_is_written_through_a_link_in_the_state_folder(project):
    precious = project.write(project.base / "precious", "mine")
    (project.root / ".goalrun").mkdir(exist_ok=True)
    (link := project.root / ".goalrun/.gitignore").symlink_to(precious)
    assert "is a link" in project.error(2, "start") and precious.read_text() == "mine"
    link.unlink()
    project.ok("start")


def test_a_history_from_another_vault_says_so(worked, monkeypatch):
    monkeypatch.setenv("GOALRUN_VAULT", str(worked.base / "other"))
    assert "GOALRUN_VAULT" in worked.error(2, "cycle")


def searching(new_project, name):
    project = new_project(name).with_calls_task()
    project.edit(calls_solution("x + x + 0.5", before=SLOW))
    project.write("goalrun.yaml", "batch: 8")
    return project


def test_status_and_sql_work_during_a_run_and_a_second_run_is_refused(new_project):
    project = searching(new_project, "busy")
    running = project.spawn("run", "--cycles", 10**6, "--json")
    try:
        wait_for(lambda: project.ok("status")["cycles"] >= 1)
        assert project.sql("SELECT count(*) > 8 FROM trials") == [(True,)]
        assert "Another goalrun command" in project.error(5, "cycle")
    finally:
        running.send_signal(signal.SIGINT)
    assert "Interrupted" in json.loads(running.communicate()[0])["error"]
    assert list(project.vault.glob("stages/[!.]*")) == []


def test_kills_and_the_number_of_workers_do_not_change_the_history(sandbox, new_project):
    calm, troubled = searching(new_project, "calm"), searching(new_project, "troubled")
    calm.ok("run", "--cycles", 4, "--workers", 1)
    for kind, count in [("Proposed", 3), ("Scored", 11), ("CycleEnded", 2), ("Scored", 22)]:
        running = troubled.spawn("run", "--cycles", 4, "--workers", 2)
        wait_for(lambda kind=kind, count=count: len(troubled.events(kind)) >= count)
        running.kill()
        running.communicate()
    troubled.ok("run", "--cycles", 4, "--workers", 3)
    assert troubled.sql(HISTORY) == calm.sql(HISTORY)
    assert troubled.read(troubled.solution) == calm.read(calm.solution)
    assert troubled.read("LOG.md").count("## Cycle") == 5


def test_caps_count_the_campaigns_total_and_a_seed_chooses_the_history(new_project):
    first, second = searching(new_project, "first"), searching(new_project, "second")
    for project in (first, second):
        project.write("goalrun.yaml", "batch: 8\ntuning: false")
    assert first.ok("run", "--trials", 11)["trials"] == 11
    before = first.journal.read_bytes()
    assert first.ok("run", "--cycles", 2)["cycles"] == 2
    assert first.journal.read_bytes() == before
    second.ok("run", "--trials", 11, "--seed", 1)
    assert second.sql(HISTORY) != first.sql(HISTORY)
    assert "too large" in second.error(2, "run", "--trials", 12, "--seed", 2**64)
