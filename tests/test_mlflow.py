"""The export to a real MLflow store, its server and its page in a browser."""

import shutil
import signal
import socket

import pytest
from support.needs import need
from support.project import files_solution, wait_for


@pytest.fixture
def tracked(project, monkeypatch):
    monkeypatch.setenv("GOALRUN_MLFLOW", "true")
    project.write(
        "harness/score.py", project.read("harness/score.py").replace('"even"', '"pass@1"')
    )
    return project


def runs_once_exported(project, cycle, uri=None):
    from filelock import FileLock
    from mlflow import MlflowClient

    def exported():
        with FileLock(project.root / ".goalrun/mlflow.lock"):
            client = MlflowClient(uri or f"sqlite:///{project.root}/.goalrun/mlflow.db")
            runs = client.search_runs([it.experiment_id for it in client.search_experiments()])
        done = any(run.data.tags.get("goalrun.exported") == str(cycle) for run in runs)
        return done and (client, sorted(runs, key=lambda run: run.info.run_name))

    return wait_for(exported, 120)


def test_cycles_reach_mlflow_once_even_after_an_outage(tracked, monkeypatch):
    tracked.ok("start")
    runs_once_exported(tracked, 0)
    with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as outage:
        outage.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert tracked.attempt(files_solution("0"))["status"] == "discarded"
    tracked.attempt(files_solution("x * x"), "-m", "Multiply")
    tracked.ok("start")
    client, runs = runs_once_exported(tracked, 2)
    assert [run.info.run_name for run in runs] == ["cycle 0", "cycle 1", "cycle 2", "epoch 1"]
    *_, last, parent = runs
    curve = client.get_metric_history(parent.info.run_id, "composite")
    assert [(point.step, point.value) for point in curve] == [(0, 0.25), (1, 0.25), (2, 1)]
    assert (last.data.tags["hypothesis"], last.data.tags["mlflow.parentRunId"]) == (
        "Multiply",
        parent.info.run_id,
    )
    assert sum(name.startswith("category/pass_1") for name in last.data.metrics) == 1
    assert any("x * x" in it.read_text() for it in tracked.root.glob(".goalrun/**/change.diff"))
    assert not (tracked.root / "mlruns").exists()


def test_the_ui_shows_the_cycles_and_serves_as_a_remote_store(tracked, new_project, monkeypatch):
    from playwright.sync_api import expect, sync_playwright

    chromium = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    with monkeypatch.context() as unexported:
        unexported.setenv("GOALRUN_MLFLOW", "false")  # the UI must catch up by itself
        tracked.ok("start")
        tracked.attempt(files_solution("x * x"))
    server = tracked.spawn("ui")
    try:
        url = server.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        with sync_playwright() as playwright:
            only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
            page = browser.new_page()
            page.goto(url)
            epoch = page.get_by_role("gridcell", name="epoch 1")
            epoch.get_by_role("button").click(timeout=60_000)  # unfolds its cycles
            page.get_by_role("link", name="cycle 1").click()
            expect(page.get_by_text("failing_count").first).to_be_visible(timeout=60_000)
        remote = url.partition("/#")[0]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", remote)
        other = new_project("other").with_files_task()
        other.ok("start")
        _, runs = runs_once_exported(other, 0, remote)
        assert len(runs) == 5 and not (other.root / ".goalrun/mlflow.db").exists()
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate()
    assert server.returncode == 0
