"""What must hold for a long job that is sent away: to an SSH host, or to Slurm."""

from pathlib import Path

import pytest
from everywhere import counted_once
from support.project import MARKER, files_solution, wait_for

DRY = "if '--tiny' in sys.argv: sys.exit()\n"


@pytest.fixture
def long(project):
    project.goal(dry_run="python3 solution/main.py --tiny")
    project.edit(files_solution(before=DRY))
    return project


def in_training(project, gate):
    project.ok("start")
    trains = f"{DRY}print('step=10 loss=0.5')\n{gate.code}open('out/weights', 'wb').write(bytes(5 * 2**20))"
    project.edit(files_solution("x * x", before=trains))
    running = project.spawn("cycle", "--json")
    return running, gate.next_run(running)


def killed(running):
    running.kill()
    running.communicate()


def test_a_restarted_controller_finds_its_long_job(cluster, long, gate):
    running, pid = in_training(long, gate)
    killed(running)
    (job,) = long.ok("status")["jobs"]
    assert (job["state"], job["on"], job["metrics"]) == (
        "running",
        cluster.on,
        {"step": 10, "loss": 0.5},
    )
    assert gate.waiting() == {pid}
    reply = gate.let_through(long.spawn("cycle", "--json"))
    assert counted_once(long, reply) and "not launched again" in reply.err and len(gate.seen) == 2
    assert Path(long.ok("status")["checkpoint"], "weights").read_bytes() == bytes(5 * 2**20)
    assert long.events("JobEnded")[-1]["ran"]["curves"] == {"loss": [[10, 0.5]]}
    assert not any(it.files_holding(MARKER) for it in cluster.hosts)


def test_stop_cancels_a_job_that_is_elsewhere(cluster, long, gate):
    running, _ = in_training(long, gate)
    assert len(long.ok("stop")["running"]) == 1 and gate.waiting()
    running.communicate()
    assert len(long.ok("stop", "--cancel")["cancelled"]) == 1
    wait_for(
        lambda: not gate.waiting() and not any(it.files_holding(MARKER) for it in cluster.hosts)
    )
    assert long.sql("SELECT status FROM trials WHERE trial = 1") == [("void",)]
