"""`gc` removes what a kill has stranded, and nothing that is stored or in use."""

import hashlib
import itertools
import os
import signal
from pathlib import Path

import pytest
from goalrun import api
from goalrun.sandbox.docker import LABEL
from goalrun.storage.holding import held, scratch
from support.killing import Progress, live
from support.leftovers import assert_nothing_is_left, in_docker, leftovers
from support.needs import docker_image
from support.project import NUMBERS, calls_solution, files_solution, wait_for

# The test ends the wait by signalling it, so nothing depends on timing.
WAITS = """
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    open("/proc/self/comm", "w").write({!r})
    signal.sigwait([signal.SIGUSR1])
"""


class Gate:
    def __init__(self):
        self.name = os.urandom(6).hex()
        self.code = WAITS.format(self.name)

    def reached(self):
        def waiting():
            for path in Path("/proc").glob("[0-9]*/comm"):
                try:
                    if path.read_text().strip() == self.name:
                        return int(path.parent.name)
                except OSError:
                    continue
            return None

        return wait_for(waiting)

    def open(self):
        os.kill(self.reached(), signal.SIGUSR1)


def kinds(project):
    return {it["kind"] for it in project.ok("gc")["freed"]}


def copies(project):
    return set(project.vault.glob("trees/*"))


def stored(project):
    paths = [project.journal, *project.vault.glob("*.json"), *project.vault.glob("campaigns/**/*")]
    return {it: hashlib.sha256(it.read_bytes()).digest() for it in paths if it.is_file()}


def test_only_the_copies_of_past_epochs_go(project, new_project):
    project.write("harness/secret.txt", "for the scorer")
    project.goal(scorer_only=["harness/secret.txt"]).seal("holdout", {"case-fir": 5, "case-box": 6})
    assert project.goalrun("accept").code == 1
    neighbour = new_project("neighbour").with_calls_task(NUMBERS | {"case-fig": 9})
    neighbour.ok("start")
    first = copies(project)
    assert project.goalrun("gc").out.startswith("There was nothing to free.")
    project.seal("holdout", {"case-fir": 7, "case-box": 8})
    project.ok("epoch", "--reason", "Another holdout")
    before, done = stored(project), api.Campaign(project.root).gc()
    assert len(gone := first - copies(project)) == 2  # the first holdout's inputs and answers
    assert {it["name"] for it in done.freed} == set(map(str, gone)) and done.bytes > 50
    assert stored(project) == before and project.ok("verify")["ok"]


def test_a_killed_commands_drafts_go_and_a_live_ones_stay(project):
    for count in itertools.count(3):
        assert live(project, ["start"], Progress(file_changes=count)).was_killed
        if any(project.vault.rglob(".*~")):
            break
    backup = project.write("solution/.main.py~", "an editor's")
    with scratch(project.vault) as in_use:
        assert "draft" in kinds(project) and set(leftovers(project)) == {in_use, backup}
    project.ok("start")


def test_what_is_taken_just_before_it_is_held_is_made_again(project):
    draft, made = project.vault / f".{'0' * 32}~", []

    def make():
        draft.touch()
        made.append(made or kinds(project))

    with held(draft, make):
        assert (made[0], len(made), kinds(project)) == ({"draft"}, 2, set()) and draft.exists()


def test_a_command_keeps_its_sandboxes_and_copies_until_it_is_killed(sandbox, calls_project):
    project, gate = calls_project, Gate()
    project.edit(calls_solution(before=gate.code))
    running = project.spawn("score")  # with no epoch, only this command keeps its copies
    gate.reached()
    in_use = leftovers(project), copies(project)
    assert kinds(project) == set() and (leftovers(project), copies(project)) == in_use
    running.kill()
    running.communicate()
    expected = {"stage", "copy"} | ({"volume"} if sandbox == "docker" else set())
    assert kinds(project) - {"container"} == expected and not copies(project)
    assert_nothing_is_left(project)


def test_containers_go_though_their_stage_has_and_another_vaults_stay(docker, project, monkeypatch):
    ours, theirs = (
        docker.create_container(docker_image(), "true", labels={LABEL: f"{vault}/stages/gone"})[
            "Id"
        ]
        for vault in (project.vault, project.base / "other")
    )
    try:
        with monkeypatch.context() as outage:
            outage.setenv("DOCKER_HOST", f"unix://{project.base}/absent.sock")
            assert "Docker does not answer" in project.ok("gc")["notes"][0]
        assert project.ok("gc")["freed"] == [{"kind": "container", "name": ours[:12], "bytes": 0}]
        assert not in_docker(docker, project) and docker.inspect_container(theirs)
    finally:
        docker.remove_container(theirs)


@pytest.fixture
def long(project):
    project.goal(dry_run="true").seal("holdout", {"case-fir": 5, "case-box": 6})
    yield project
    project.goalrun("stop", "--cancel")


def left_running(project, gate, *words):
    """The job of a command that has been killed."""
    earlier, running = set(project.vault.glob("checkouts/*/jobs/*/keeper")), project.spawn(*words)
    gate.reached()
    running.kill()
    running.communicate()
    (keeper,) = set(project.vault.glob("checkouts/*/jobs/*/keeper")) - earlier
    return keeper.parent


def finish(project, gate, job):
    gate.open()
    wait_for(lambda: (job / "result").exists() and not project.ok("stop")["running"])


def test_a_job_keeps_its_copies_and_goes_once_it_is_lost(long):
    long.edit(files_solution(before=(gate := Gate()).code))
    job, in_use = left_running(long, gate, "score"), copies(long)
    assert kinds(long) == {"stage"} and copies(long) == in_use
    os.kill(int((job / "keeper").read_text()), signal.SIGKILL)
    wait_for(lambda: not long.ok("stop")["running"])
    assert kinds(long) == {"stage", "job", "copy"}
    assert_nothing_is_left(long)


def test_a_finished_job_goes_once_a_cycle_has_passed_it_by_unless_it_was_paid_for(long):
    gate = Gate()
    on_holdout = f"if 'fir' in open('eval/dev/numbers.json').read():{gate.code}"
    long.edit(files_solution(before=on_holdout))
    long.ok("start")
    finish(long, gate, paid := left_running(long, gate, "accept"))
    long.edit(files_solution(before=gate.code))
    finish(long, gate, tried := left_running(long, gate, "score"))
    assert "job" not in kinds(long) and tried.exists()  # the same command would collect it
    long.edit(files_solution("0"))
    long.ok("epoch", "--from-working", "--reason", "Later")
    assert kinds(long) == {"job"} and paid.exists() and not tried.exists()


def test_it_can_run_without_a_pause_beside_a_campaign(calls_project):
    running = calls_project.spawn("run", "--cycles", 3, "--batch", 4, "--no-tuning")
    while running.poll() is None:
        calls_project.ok("gc")
    said = running.communicate()[1]
    assert running.returncode == 0, said
    assert calls_project.ok("verify", "--no-scoring")["ok"]


def test_it_works_outside_a_campaign_and_leaves_a_folder_that_is_no_vault(new_project):
    elsewhere = new_project()
    (draft := elsewhere.vault / f".{'0' * 32}~").mkdir(parents=True)
    assert kinds(elsewhere) == set() and list(elsewhere.vault.iterdir()) == [draft]
    elsewhere.ok("init", "new", "--template", "capset")
    assert kinds(elsewhere) == {"draft"}
