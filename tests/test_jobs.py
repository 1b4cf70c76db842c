"""Long jobs: they outlive their controller, and are launched once."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from filelock import FileLock
from goalrun.jobs.curves import MOST_POINTS, curves_in
from goalrun.storage import trees
from support.agents import agent, script
from support.model_server import says
from support.project import files_solution, processes_naming, wait_for

# It trains until the test's model server says to stop, so no test depends on timing.
TRAINING = script("""
    if "--tiny" in sys.argv:
        print("step=1 dry=1")
        sys.exit()
    print("step=10 loss=0.5")
    while "hold" in chat()[1]:
        time.sleep(0.1)
    print("step=20 loss=0.25")
    open("out/weights", "w").write("trained")
""")
QUICK = "if '--tiny' in sys.argv: sys.exit()\nprint('step=1 loss=2')\n"


@pytest.fixture
def long(project):
    project.goal(dry_run="python3 solution/main.py --tiny")
    project.edit(files_solution(before=QUICK))
    yield project
    project.goalrun("stop", "--cancel")


@pytest.fixture
def held(long, server):
    """Its next cycle's job runs until `release` is called."""
    long.goal(model={"for": ["solution"], "name": "gate"})
    server.script = [says("hold")]
    long.release = lambda: setattr(server, "script", [says("go")])
    return long


def in_training(project, *words):
    running = project.spawn(*words)

    def job():
        assert running.poll() is None, running.communicate()
        return next((it for it in project.ok("status")["jobs"] if it["metrics"]), None)

    return running, wait_for(job)


def killed(running):
    running.kill()
    running.communicate()


def in_a_cycle(project):
    project.ok("start")
    project.edit(files_solution("x * x", before=TRAINING))
    return in_training(project, "cycle", "-m", "Square it", "--expect", "All four")


def launches(project):
    return sorted(it.stem.partition("-")[2] for it in project.vault.glob("checkouts/*/logs/*.log"))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_killed_controller_collects_its_running_job(sandbox, held, how):
    running, job = in_a_cycle(held)
    (proposed,) = held.events("Proposed")
    assert (proposed["hypothesis"], proposed["criteria"]) == ("Square it", "All four")
    running.send_signal(how)
    said = running.communicate()[1]
    assert how == signal.SIGKILL or "still running" in said
    status = held.ok("status")
    (found,) = status["jobs"]
    assert (status["phase"], found["id"], found["state"]) == ("running", job["id"], "running")
    assert (
        found["metrics"] == {"step": 10, "loss": 0.5}
        and found["log_tail"][-1] == "step=10 loss=0.5"
    )
    assert found["elapsed"] >= job["elapsed"]
    again = held.spawn("cycle", "--json")
    assert any("not launched again" in line for line in iter(again.stderr.readline, ""))
    held.release()
    reply = json.loads(again.communicate(timeout=60)[0])
    assert (reply["cycle"], reply["trial"], reply["status"]) == (1, 1, "kept")
    assert launches(held) == ["the-baseline", "trial-1", "trial-1-again"]
    assert Path(held.ok("status")["checkpoint"], "weights").read_text() == "trained"
    assert not list(held.vault.glob("checkouts/*/jobs/*/order"))


def test_a_job_that_ends_alone_is_collected_even_after_another_edit(held, server):
    running, _ = in_a_cycle(held)
    killed(running)
    held.release()
    wait_for(lambda: held.ok("status")["jobs"][0]["state"] == "finished")
    assert held.ok("status")["phase"] == "interrupted"
    held.edit(later := files_solution("x - x", before=QUICK))
    assert held.ok("cycle")["status"] == "kept"
    assert launches(held).count("trial-1") == 1 and held.read(held.solution) == later
    assert held.ok("status")["tokens"] == 120 * len(server.requests)


def test_its_time_limit_holds_with_no_controller_and_its_checkpoint_is_saved(sandbox, long):
    long.goal(limits={"seconds": 3})
    long.ok("start")
    long.edit(files_solution(before=QUICK, after="import time; time.sleep(600)"))
    running, _ = in_training(long, "cycle")
    killed(running)
    wait_for(lambda: long.ok("status")["jobs"][0]["state"] == "finished")
    assert "limits.seconds" in long.ok("cycle")["reason"]
    assert len(list(long.root.glob(".goalrun/checkpoints/trial-1-*/squares.json"))) == 1
    assert long.sql("SELECT seconds >= 3 FROM cycles WHERE cycle = 1") == [(True,)]


def test_the_baseline_is_collected_too(held):
    held.edit(files_solution("x * x", before=TRAINING))
    running, _ = in_training(held, "start")
    killed(running)
    held.release()
    held.ok("start")
    assert launches(held) == ["the-baseline"]


def test_a_holdout_job_is_charged_once_and_shows_nothing(held, server):
    held.goal(holdout={"total": 1}, bar={"composite": 1})
    held.seal("holdout", {"case-fir": 5, "case-box": 6})
    held.edit(
        files_solution(
            "x * x",
            before="print('step=1 size=1', open('eval/dev/numbers.json').read())" + TRAINING,
        )
    )
    held.release()
    held.ok("start")
    server.script, calls = [says("hold")], len(server.requests)
    running = held.spawn("accept")
    wait_for(lambda: len(server.requests) > calls)
    killed(running)
    (job,) = held.ok("status")["jobs"]
    assert (job["for"], job["log_tail"], job["metrics"]) == ("the holdout", [], {})
    held.release()
    assert held.ok("accept")["accepted"]
    assert "case-oak" in held.ok("logs")["log"]
    assert not any(b"case-fir" in it.read_bytes() for it in held.root.rglob("*") if it.is_file())


def test_stop_says_what_goes_on_and_can_cancel_it(sandbox, held):
    running, job = in_a_cycle(held)
    stopped = held.ok("stop")
    running.communicate(timeout=30)
    assert stopped["stopped_command"] and [it["id"] for it in stopped["running"]] == [job["id"]]
    assert processes_naming(job["id"])
    assert held.ok("stop", "--cancel") == {
        "stopped_command": False,
        "cancelled": [job["id"]],
        "running": [],
    }
    assert not processes_naming(job["id"])
    assert held.sql("SELECT status FROM trials WHERE trial = 1") == [("void",)]
    assert "x * x" in held.read(held.solution)
    assert held.goalrun("stop").out == "Nothing is running.\n"


def test_a_recorded_job_is_checked_against_the_real_one(sandbox, held, server):
    running, job = in_a_cycle(held)
    killed(running)
    (keeper,) = processes_naming(job["id"])
    os.kill(keeper, signal.SIGKILL)
    wait_for(lambda: held.ok("status")["jobs"][0]["state"] == "lost")
    held.release()
    assert "without a result" in held.error(5, "cycle")
    reply = held.ok("cycle")
    assert (reply["trial"], reply["status"]) == (1, "kept")


def test_one_job_runs_at_a_time_and_logs_follow(held):
    running, _ = in_a_cycle(held)
    following = held.spawn("logs", "-f")
    assert "step=10 loss=0.5\n" in iter(following.stdout.readline, "")
    scoring = held.spawn("score")
    assert any("Waiting for job" in line for line in iter(scoring.stderr.readline, ""))
    assert len(held.ok("status")["jobs"]) == 1
    held.release()
    assert json.loads(scoring.communicate(timeout=60)[0])["composite"] == 1
    running.communicate(timeout=60)
    assert "step=20 loss=0.25" in following.communicate(timeout=60)[0]


@pytest.mark.parametrize("limits", [{"seconds": 601}, {"gpus": 1}])
def test_a_long_job_must_have_a_dry_run(project, limits):
    project.goal(limits=limits)
    assert any("dry_run" in it for it in project.ok("check")["notes"])
    assert "dry_run" in project.error(2, "start")
    project.goal(limits={"seconds": 600})
    assert project.ok("start")["started"]


def test_only_the_incumbents_and_the_latest_checkpoints_are_kept(long):
    long.write("goalrun.yaml", "keep_checkpoints: 1")
    long.ok("start")
    for expression in ("x * x", "1", "2"):
        long.attempt(files_solution(expression, before=QUICK))
    kept = sorted(it.name.split("-")[1] for it in (long.root / ".goalrun/checkpoints").iterdir())
    assert kept == ["1", "3"]
    assert long.sql("SELECT count(checkpoint_hash) FROM jobs") == [(5,)]
    assert "A dev composite above 1, twice" in long.read("LOG.md")


def test_a_repeated_plan_becomes_a_wait_unless_a_person_steers(long):
    words = agent("""
        sh("echo x$(grep -c '^## Cycle' LOG.md) = 1 >> solution/main.py")
        sh("goalrun propose 'Lower the learning rate'")
    """)
    assert [long.ok("cycle", *words)["status"] for _ in range(4)] == ["discarded"] * 3 + ["wait"]
    assert len(launches(long)) == 1 + 4 + 3  # the baseline, the agent's runs and the jobs
    long.ok("steer", "Once more")
    assert long.ok("cycle", *words)["status"] == "discarded"


def test_curves_reach_mlflow_while_the_job_runs(held, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("GOALRUN_MLFLOW", "true")
    running, _ = in_a_cycle(held)
    with FileLock(held.root / ".goalrun/mlflow.lock"):  # or both might create its tables
        client = MlflowClient(f"sqlite:///{held.root}/.goalrun/mlflow.db")

    def curve():
        experiments = [it.experiment_id for it in client.search_experiments()]
        found = client.search_runs(experiments, "attributes.run_name = 'cycle 1'")
        time.sleep(0.3)
        return [
            (it.step, it.value)
            for run in found
            for it in client.get_metric_history(run.info.run_id, "train/loss")
        ]

    assert wait_for(curve, 180) == [(10, 0.5)]
    held.release()
    running.communicate(timeout=60)
    wait_for(lambda: curve() == [(10, 0.5), (20, 0.25)], 180)


def test_curves_are_read_from_the_usual_lines():
    printed = """
        step=1 loss=2.5 lr=3e-4 bad=nan
        {"step": 2, "loss": 1.5, "val/acc": 0.5}
        Epoch 1/5, iter 3: loss: -0.5, at 12:30:01
        batch_size=64 has no step
    """
    assert curves_in(printed) == {
        "loss": [(1, 2.5), (2, 1.5), (3, -0.5)],
        "lr": [(1, 3e-4)],
        "val/acc": [(2, 0.5)],
    }
    (curve,) = curves_in("\n".join(f"step={n} loss={n}" for n in range(50_000))).values()
    assert MOST_POINTS / 2 <= len(curve) <= MOST_POINTS and curve[-1] == (49_999, 49_999)


@pytest.fixture
def dataset(project):
    folder = project.write(project.base / "big data/part.txt", "2").parent
    subprocess.run(["chmod", "-R", "a+rwX", folder], check=True)
    project.goal(datasets=[str(folder)])
    return folder


def test_a_dataset_is_mounted_read_only_where_it_lies_and_hashed_once(
    sandbox, project, dataset, monkeypatch
):
    hashed, digest = [], trees.hashlib.file_digest
    monkeypatch.setattr(trees, "_SETTLING_NS", 0)
    monkeypatch.setattr(
        trees.hashlib,
        "file_digest",
        lambda file, kind: hashed.append(file.name) or digest(file, kind),
    )
    reads = files_solution("x ** int(open('data/big data/part.txt').read())")
    assert project.attempt(reads)["best"]["composite"] == 1
    assert (
        "Read-only"
        in project.attempt(files_solution(before="open('data/big data/part.txt', 'w')"))["reason"]
    )
    assert hashed.count(str(dataset / "part.txt")) == 1
    assert not list(project.vault.rglob("part.txt"))
    (dataset / "part.txt").write_text("3")
    assert "part.txt was changed" in project.error(3, "cycle")


def test_a_dataset_that_would_leak_or_break_is_refused(project, dataset):
    (dataset / "link").symlink_to("/etc/hosts")
    assert "links out" in project.error(2, "start")
    (dataset / "link").unlink()
    (dataset / "part.txt").chmod(0o600)
    assert "chmod" in project.error(2, "start")
    for path in (project.base, project.vault / "campaigns", "eval/dev", "."):
        project.goal(datasets=[str(path)])
        assert "overlaps" in project.error(2, "start")
    project.goal(datasets=["missing"])
    assert "does not exist" in project.error(2, "check")


def test_a_job_that_saw_a_changed_dataset_is_never_used(held, dataset):
    running, job = in_a_cycle(held)
    killed(running)
    for text in "32":  # changed, and then put back
        (dataset / "part.txt").write_text(text)
    held.release()
    assert held.ok("cycle")["status"] == "kept"
    assert job["id"] not in {it["ran"]["job"] for it in held.events("JobEnded")}


def test_a_job_is_found_after_a_move_and_stopped_despite_a_bad_setting(held):
    running, job = in_a_cycle(held)
    killed(running)
    held.root = held.root.rename(held.base / "moved")
    assert "unfinished" in held.error(4, "accept")
    held.write("goalrun.yaml", "slip: [")
    assert [it["id"] for it in held.ok("stop")["running"]] == [job["id"]]
    held.write("goalrun.yaml", "")
    held.release()
    assert held.ok("cycle")["status"] == "kept"
    assert launches(held).count("trial-1") == 1


def test_an_edit_made_during_the_baseline_is_the_first_trial(held):
    held.edit(files_solution(before=TRAINING))
    killed(in_training(held, "start")[0])
    held.edit(files_solution("x * x", before=QUICK))
    held.release()
    reply = held.ok("cycle")
    assert (reply["status"], reply["parent"]["score"]["composite"]) == ("kept", 0.25)
    assert launches(held).count("the-baseline") == 1


def test_a_new_epoch_has_its_checkpoint_and_a_link_does_not_cost_one(long):
    long.ok("start")
    assert "trial-1-" in long.ok("epoch", "--reason", "Again")["checkpoint"]
    reply = long.attempt(files_solution(before=QUICK, after="os.symlink('squares.json', 'out/a')"))
    assert reply["status"] == "failed" and "link" in reply["reason"]
    assert list(long.root.glob(".goalrun/checkpoints/trial-2-*/squares.json"))


def test_a_fresh_check_that_was_interrupted_is_charged_once(held, server):
    held.write(
        "harness/make.py",
        """
        import json, os
        files = {"numbers": {"a": 3, "b": 4}, "squares": {"squares": {"a": 9, "b": 16}}}
        for part, (name, data) in zip(("inputs", "answers"), files.items()):
            os.makedirs(f"out/holdout/{part}")
            json.dump(data, open(f"out/holdout/{part}/{name}.json", "w"))
    """,
    )
    held.goal(generate="harness/make.py")
    held.edit(
        files_solution(
            before="open('eval/dev/numbers.json').read().count('oak') and sys.argv.append('dev')\n"
            + TRAINING.replace('while "hold"', 'while "dev" not in sys.argv and "hold"')
        )
    )
    assert held.ok("start")["holdout_calls_left"] == 6
    running = held.spawn("certify", "--fresh")
    wait_for(lambda: server.requests)
    killed(running)
    held.release()
    held.ok("certify", "--fresh")
    assert held.ok("status")["holdout_calls_left"] == 5
