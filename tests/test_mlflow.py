"""The export to a real MLflow store, its server and its page in a browser."""

import json
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from goalrun.campaign import Campaign
from goalrun.records import tracking
from support.agents import agent, script
from support.graded import SCORER, graded
from support.model_server import says
from support.project import MARKER, files_solution, wait_for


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
    assert any("x * x" in it.read_text() for it in tracked.root.glob(".goalrun/**/diff.txt"))
    assert not (tracked.root / "mlruns").exists()


def export(project):
    """In a process of its own, as every command does it."""
    command = [sys.executable, "-m", "goalrun.records.mlflow_follower"]
    environment = tracking.environment(Campaign(project.root))
    subprocess.run(command, cwd=project.root, env=environment, input=b"", check=True)


def test_only_the_proposers_calls_become_traces_and_each_only_once(new_project, server):
    def answer(request):
        if request["model"] == "judge":
            return says("the judge's words")
        return says("Hypothesis: multiply\n```python\ndef square(x):\n    return x * x\n```")

    project = graded(new_project(), model={"for": ["scorer"], "name": "judge"})
    asks = "chat(messages=[{'role': 'user', 'content': open('answers/squares.json').read()}])"
    project.write("harness/grade.py", script(SCORER.replace("kinds = ", f"{asks}; kinds = ")))
    project.write("goalrun.yaml", "memory: recent\ntuning: false\nsearch: local\n")
    server.script = [answer]
    assert project.ok("cycle", "--model", "scripted")["status"] == "kept"
    export(project)
    client, runs = runs_once_exported(project, 1)
    parent = runs[-1].info.run_id
    client.set_tag(parent, "goalrun.exported", "0")  # as if cut short before the cycle was marked
    project.ok(
        "cycle", *agent("chat(); chat(); sh('echo pass >> solution/law.py')"), "--model", "m"
    )
    project.goalrun("accept")
    assert any(MARKER in it and "held-" in it for it in server.prompts)
    export(project)
    client.set_tag(parent, "goalrun.exported", "1")
    export(project)

    _, runs = runs_once_exported(project, 2)
    assert len(runs) == 4
    assert len(client.get_metric_history(parent, "composite")) == 3
    assert [it.value for it in client.get_metric_history(parent, "holdout/composite")] == [1]
    traces = client.search_traces(locations=[runs[0].info.experiment_id])
    spent = runs[-1].data.metrics
    assert spent["total_tokens"] >= 360 and "total_dollars" not in spent  # no prices are set
    by_name = {it.info.tags["mlflow.traceName"]: it for it in traces}
    assert len(traces) == 2 and set(by_name) == {"trial 1", "agent, 2 calls"}
    trace = by_name["trial 1"]
    assert trace.info.trace_metadata["mlflow.sourceRun"] == runs[1].info.run_id
    assert trace.info.token_usage["total_tokens"] == 120
    assert "x % 100 < 7" in json.dumps(trace.data.spans[0].inputs)
    said = trace.data.spans[0].outputs["choices"][0]["message"]["content"]
    assert said.startswith("````\n") and "Hypothesis: multiply" in said  # not read as Markdown
    with closing(sqlite3.connect(project.root / ".goalrun/mlflow.db")) as database:
        stored = "\n".join(database.iterdump())
    files = (project.root / ".goalrun/mlartifacts").rglob("*.*")
    stored += "".join(it.read_text() for it in files)
    assert "Hypothesis: multiply" in stored
    assert not any(it in stored for it in (MARKER, "held-", "the judge", "test-key-1234"))


def test_the_ui_shows_curves_and_diffs_and_serves_as_a_remote_store(
    tracked, new_project, server, page, monkeypatch
):
    from playwright.sync_api import expect

    hypothesis = "Multiply ``` ![x](x.png) <img src=x.png>"
    with monkeypatch.context() as unexported:
        unexported.setenv("GOALRUN_MLFLOW", "false")  # the UI must catch up by itself
        tracked.ok("start")
        tracked.attempt(files_solution("x * x"), "-m", hypothesis)
    ui = tracked.spawn("ui")
    try:
        url = ui.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        page.set_default_timeout(60_000)
        page.set_viewport_size({"width": 1800, "height": 1200})
        page.goto(url)
        page.get_by_role("gridcell", name="epoch 1").get_by_role("button").click()  # unfolds it
        page.get_by_role("gridcell", name=hypothesis).wait_for()
        page.get_by_role("link", name="cycle 1").click()
        page.get_by_text("Trial 1: kept at 1").wait_for()
        assert page.locator("img[src$='x.png']").count() == 0
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("diff.txt").first.click()
        page.get_by_text("+squares = {name: x * x").wait_for()
        page.get_by_role("tab", name="Overview").click()
        page.get_by_role("link", name="epoch 1").click()
        page.get_by_role("tab", name="Model metrics").click()
        cards = page.get_by_test_id("experiment-view-compare-runs-card")
        for name in ("pass_1", "composite", "complexity"):
            card = cards.filter(has=page.get_by_role("heading", name=name))
            card.scroll_into_view_if_needed()
            expect(card.locator(".scatterlayer .point")).to_have_count(2, timeout=60_000)

        remote = url.partition("/#")[0]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", remote)
        other = new_project("other").with_calls_task()
        other.write("goalrun.yaml", "memory: recent\ntuning: false\nsearch: local\n")
        server.script = [says("```python\ndef square(x):\n    return x * x\n```")]
        other.ok("cycle", "--model", "scripted")
        client, runs = wait_for(
            lambda: (found := runs_once_exported(other, 1, remote)) and len(found[1]) == 6 and found
        )
        experiment = max(it.info.experiment_id for it in runs)
        (trace,) = client.search_traces(locations=[experiment], include_spans=False)
        assert trace.info.tags["model"] == "scripted"
        assert not (other.root / ".goalrun/mlflow.db").exists()
    finally:
        ui.send_signal(signal.SIGINT)
        ui.communicate()
    assert ui.returncode == 0
