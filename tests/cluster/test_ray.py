# ruff: noqa: F403
import contextlib

import pytest
import services
from conformance import *
from everywhere import *
from on_nodes import *

CANNOT_SANDBOX = "/usr/bin/bwrap", "echo bwrap: no new namespace >&2; exit 1"


@pytest.fixture(scope="module")
def cluster():
    return services.Ray()


def test_a_node_that_joins_during_a_run_is_given_trials(cluster, calls_project, gate):
    late = cluster.hosts[1]
    late.power_off()
    calls_project.goal(limits={"seconds": 600})
    calls_project.write("harness/grade.py", gate.code + calls_project.read("harness/grade.py"))
    assert gate.let_through(calls_project.spawn("start")).code == 0
    running = calls_project.spawn("run", "--batch", 6, "--trials", 6, "--no-tuning")
    assert not late.runs(gate.next_run(running))
    cluster.boot(late)
    assert late.runs(gate.next_run(running))
    assert gate.let_through(running).code == 0


def test_a_node_that_cannot_sandbox_is_refused(cluster, calls_project):
    with contextlib.ExitStack() as broken:
        broken.enter_context(cluster.hosts[0].with_program(*CANNOT_SANDBOX))
        calls_project.write(
            "harness/grade.py",
            "import time; time.sleep(0.3)\n" + calls_project.read("harness/grade.py"),
        )
        reply = calls_project.goalrun("run", "--trials", 16, "--json")
        assert reply.json["trials"] == 16 and "10.77.0.11 cannot run this campaign" in reply.err
        broken.enter_context(cluster.hosts[1].with_program(*CANNOT_SANDBOX))
        assert "No Ray node is left" in calls_project.error(5, "run", "--trials", 20)
    assert calls_project.ok("status")["trials"] == 16


def test_a_wrong_token_and_a_long_job_are_refused(project):
    project.variables["RAY_AUTH_TOKEN"] = "0" * 64
    assert "RAY_AUTH_TOKEN" in project.error(5, "score")
    project.goal(dry_run="true")
    assert "--on slurm" in project.error(2, "score")
