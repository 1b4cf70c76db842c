"""What must hold on every placement. Each placement's module imports these tests."""

from support.model_server import says
from support.project import MARKER, files_solution, wait_for

HISTORY = "SELECT trial, cycle, status, solution_hash, composite FROM trials ORDER BY trial"


def held_in_a_cycle(project, gate, *words):
    project.ok("start")
    project.edit(files_solution("x * x", before=gate.code))
    running = project.spawn("cycle", "--json", *words)
    return running, gate.next_run(running)


def counted_once(project, reply):
    assert reply.code == 0, reply.err
    assert (reply.json["trial"], reply.json["status"]) == (1, "kept")
    assert [len(project.events(it)) for it in ("Proposed", "Scored", "Failed")] == [1, 1, 0]
    return True


def test_the_history_is_that_of_a_local_run_from_the_same_seed(cluster, new_project):
    words = ("run", "--seed", 3, "--batch", 4, "--trials", 8 if cluster.on == "slurm" else 60)
    here, there = new_project("here").with_calls_task(), new_project().with_calls_task()
    for project in (here, there):
        assert project.ok(*words, "--no-early-stop")["trials"] == words[-1]
    history = here.sql(HISTORY)
    assert there.sql(HISTORY) == history and len({it[-1] for it in history}) > 1
    assert there.events("Baselined")[0]["image"] == here.events("Baselined")[0]["image"]


def test_a_campaign_moves_and_its_wall_and_secrets_hold(cluster, project):
    project.goal(bar={"composite": 1}, holdout={"total": 1}, scorer_only=["eval/dev/labels"])
    project.write("eval/dev/labels", MARKER)
    project.seal("holdout", {"case-fir": 5, "case-box": 6})
    project.ok("start", "--on", "here")
    assert project.ok("doctor")["checks"][-1]["check"] in cluster.on
    looks = f"""
        import subprocess
        words = ["grep", "-rlsF", "{MARKER[:3]}" "{MARKER[3:]}", "/goalrun", "/tmp"]
        found = subprocess.run(words, capture_output=True)
        print("found", found.stdout, os.getuid() != 0, len(open("/proc/net/route").readlines()) <= 1)
    """
    assert project.attempt(files_solution("x * x", before=looks))["status"] == "kept"
    assert project.events("Scored")[0]["log"] == "found b'' True True"
    assert project.ok("accept")["accepted"]
    assert [project.ok("show", it)["on"] for it in (0, 1)] == ["here", cluster.on.partition(":")[0]]
    assert not [
        it
        for host in cluster.hosts
        for text in (MARKER, "case-fir")
        for it in host.files_holding(text)
    ]
    assert project.ok("verify", "--on", "here")["ok"]


def test_a_lost_workers_trial_is_run_again_and_counted_once(cluster, project, gate):
    running, pid = held_in_a_cycle(project, gate)
    (host,) = [it for it in cluster.hosts if it.runs(pid)]
    cluster.lose(host)
    reply = gate.let_through(running)
    assert counted_once(project, reply) and "again" in reply.err
    assert len(gate.seen) == 3  # the lost run, its repeat, and the check that the gain repeats


def test_a_killed_controller_resumes_and_leaves_no_answers(cluster, project, gate):
    running, _ = held_in_a_cycle(project, gate)
    has_own_disk = cluster.on != "slurm"
    assert any(it.files_holding(MARKER) for it in cluster.hosts) == has_own_disk
    running.kill()
    running.communicate()
    wait_for(lambda: not any(it.files_holding(MARKER) for it in cluster.hosts))
    if has_own_disk:
        wait_for(lambda: not gate.waiting())
    assert counted_once(project, gate.let_through(project.spawn("cycle", "--json")))
    assert len(gate.seen) == 2 + has_own_disk  # a job on Slurm is found, and not run again


def test_a_solution_reaches_its_model_and_never_the_key(cluster, project, server):
    project.goal(model={"for": ["solution"], "name": "judge"})
    asks = """
        import urllib.request
        body = json.dumps({"messages": [{"role": "user", "content": str(os.environ)}]}).encode()
        reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
        power = int(json.load(reply)["choices"][0]["message"]["content"])
    """
    project.edit(files_solution("x ** power", before=asks))
    server.script = [says("2")]
    status = project.ok("start")
    assert status["best"]["composite"] == 1 and status["tokens"] == 120 * len(server.requests)
    assert "OPENAI_API_KEY" in server.prompts[0] and "test-key" not in server.prompts[0]
    assert not any(it.files_holding("test-key-1234") for it in cluster.hosts)
