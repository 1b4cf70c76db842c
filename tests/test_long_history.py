"""What spares a long history's commands the replay must change no answer, and hide no damage."""

import shutil

import duckdb
import msgspec
import pytest
from goalrun.campaign import Campaign
from goalrun.records import paged
from goalrun.records.applying import apply
from goalrun.records.history import History
from goalrun.records.journal import Journal
from goalrun.storage.snapshots import File, Snapshot, SnapshotStore
from support.project import calls_solution

TRIALS = "SELECT * FROM trials ORDER BY trial"


@pytest.fixture
def long(calls_project, monkeypatch):
    """Pages so small that a few trials fill many."""
    monkeypatch.setattr(paged, "PAGE", 3)
    monkeypatch.setattr(paged, "_MOST_HELD", 1)
    monkeypatch.setattr("goalrun.records.journal._SEGMENT", 2000)
    monkeypatch.setattr("goalrun.campaign._ARCHIVE_EVERY", 1)
    monkeypatch.setattr("goalrun.records.results._WORTH_REUSING", 1)
    calls_project.ok("run", "--trials", 20, "--batch", 5, "--no-tuning", "--workers", 1)
    return calls_project


def in_full(history):
    lists = (history, list(history.trials), list(history.story(0)), list(history.filed))
    return msgspec.to_builtins(lists, enc_hook=len)


def replayed(project):
    history = History()
    for entry in Journal(project.journal).read_new():
        apply(history, entry)
    return history


def test_an_archived_history_is_the_journals_replay_and_is_rebuilt(long):
    (archive,) = long.vault.glob("checkouts/*/history.sqlite")
    history = Campaign(long.root).history
    assert history.trials.load and in_full(history) == in_full(replayed(long))
    first = history.trials[1]
    assert len(list(history.trials)) == 21 and history.trials[1] is first
    assert history.with_solution(first.solution) is first and not history.with_solution("0" * 64)

    long.ok("restore", 1)
    long.edit(long.read(long.solution).replace("(x):", "(x):  # again"))
    assert "trial 1 again" in long.ok("cycle")["reason"]

    status = long.ok("status")
    for file in archive.parent.glob("history.sqlite*"):
        file.unlink()
    archive.write_text("damaged")
    assert not Campaign(long.root).history.trials.load and long.ok("status") == status
    long.ok("start")
    history = Campaign(long.root).history
    assert history.trials.load and in_full(history) == in_full(replayed(long))


def test_damage_before_the_archived_point_is_reported(long):
    honest = long.journal.read_text()
    for text, expected in [
        (honest.replace("0.25", "0.95", 1), "line 2 has been altered"),
        ("Scorez".join(honest.rsplit("Scored", 1)), "has been altered"),
        ("".join(honest.splitlines(True)[:9]), "cut short"),
    ]:
        long.journal.write_text(text)
        assert expected in long.error(3, "status")
    long.journal.write_text(honest)
    assert long.ok("status")["trials"] == 20
    shutil.rmtree(long.root / ".goalrun")
    assert long.ok("status")["trials"] == 0


def test_the_published_rows_are_reused_only_while_they_are_untouched(long, monkeypatch):
    path, before = long.root / ".goalrun/results.duckdb", long.sql(TRIALS)
    with monkeypatch.context() as unread:
        unread.setattr("goalrun.records.tables._trial", None)
        assert long.sql(TRIALS) == before
    long.attempt(calls_solution("x * x + 7"))
    after = long.sql(TRIALS)
    assert after[:-1] == before and len(after) == 22
    size = path.stat().st_size
    with path.open("r+b") as file:
        file.seek(size - 9)
        file.write(b"altered")
    with monkeypatch.context() as unread:
        unread.setattr("goalrun.records.tables._trial", None)
        long.error(5, "sql", TRIALS)  # it goes back to the history
    long.ok("start")
    with duckdb.connect(path) as file:
        file.execute("UPDATE trials SET composite = 9")
    assert long.sql(TRIALS) == after


def test_a_started_goal_is_parsed_once_and_again_when_it_changes(calls_project, monkeypatch):
    first = calls_project.goal("## Stop conditions\n\n- Stop after 7 cycles.").ok("check")
    calls_project.ok("start")
    with monkeypatch.context() as unparsed:
        unparsed.setattr("goalrun.goal.parse.parse_goal", None)
        assert calls_project.ok("check") == first and first["budget"]["cycles"] == 7
    calls_project.write("goal.md", calls_project.read("goal.md").replace("7", "8"))
    assert calls_project.ok("check")["budget"]["cycles"] == 8


def test_versions_stored_as_differences_come_back_whole(tmp_path):
    def version(number):
        lines = (f"value_{it} = {it * 7919 % 1000}\n" for it in (*range(200), number))
        return Snapshot({"main.py": File("".join(lines).encode())})

    path, versions = tmp_path / "store", list(map(version, range(100)))
    for order in (versions, versions[::-1]):  # the second begins from one that is a difference
        store = SnapshotStore(path)
        for it in [*order, version(1000)]:
            store.put(it)
        store.close()
    store = SnapshotStore(path)
    assert [store.get(it.hash) for it in versions] == versions
    assert path.stat().st_size < 100 * len(versions[0].files["main.py"].data) / 4
