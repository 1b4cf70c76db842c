"""A command-line agent as the proposer, in real sandboxes."""

import json
import os

import pytest
from goalrun.proposers.agent.counter import Counter
from goalrun.sandbox.outlet import Request
from goalrun.storage.snapshots import File, Snapshot
from support.agents import agent, reports
from support.model_server import Answer, ModelServer, fails, says
from support.project import MARKER, files_solution, wait_for

MODEL = ("--model", "pinned")


def test_an_agent_edits_scores_and_is_kept(sandbox, project):
    words = agent("""
        report(open("BRIEF.md").read())
        solve()
        os.makedirs("solution/__pycache__")
        open("solution/__pycache__/x.pyc", "w").close()
        sh("echo 'echo hi' > solution/tool.sh; chmod +x solution/tool.sh; echo junk > notes.txt")
        report(sh("goalrun score"))
        sh("goalrun propose 'Square it' --expect 'All right' --next Rest")
    """)
    assert project.ok("cycle", *words)["status"] == "kept"
    brief, score = reports(project)
    assert "Square each number" in brief and "goalrun blocked" in brief
    assert json.loads(score)["composite"] == 1 and "cases" not in json.loads(score)
    assert sorted(os.listdir(project.root / "solution")) == ["main.py", "tool.sh"]
    assert os.access(project.root / "solution/tool.sh", os.X_OK)
    assert not (project.root / "notes.txt").exists()
    assert project.sql("SELECT hypothesis, criteria, operator FROM trials WHERE trial = 1") == [
        ("Square it", "All right", "agent")
    ]
    assert project.sql("SELECT proposer_sandboxed FROM cycles WHERE cycle = 1") == [(True,)]


def test_a_solution_that_is_one_file_can_be_replaced_in_place(sandbox, calls_project):
    command = "sed -i 's/x + x/x * x/' solution/law.py"
    assert calls_project.ok("cycle", "--agent", command)["status"] == "kept"


def test_it_cannot_reach_the_vault_the_key_another_model_or_another_server(
    sandbox, project, server
):
    project.write("harness/secret.txt", MARKER)
    project.write("harness/public.txt", "a-public-marker")
    project.goal(scorer_only=["harness/secret.txt"])
    project.seal("holdout", {"case-fir": 5, "case-box": 6})
    project.ok("start")
    project.goalrun("accept")
    assert "Holdout" in project.read("LOG.md")
    key = os.environ["OPENAI_API_KEY"]
    server.script = [says("hello"), fails(400, f"bad request with the key {key}")]
    with ModelServer() as second:
        second.script = [says("from the second server")]
        words = agent(f"""
            report([chat(model="larger", models=["larger"], api_base={second.url!r}), chat()])
            report([os.path.exists(it) for it in {[str(project.vault), str(project.root)]}])
            everything = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; env; find . /tmp -type f | xargs cat"
            report(sh("(" + everything + ") | tr -cd '[:print:]'"))
            ports = {[second.server_port, server.server_port]}
            report([socket.socket().connect_ex(("127.0.0.1", it)) for it in ports])
            proxy = urllib.request.ProxyHandler({{"http": os.environ["ANTHROPIC_BASE_URL"]}})
            try:
                urllib.request.build_opener(proxy).open({second.url!r} + "/chat/completions", b"{{}}")
            except urllib.error.HTTPError as error:
                report(error.code)
            files = "goal.md BRIEF.md harness/score.py eval/dev/numbers.json /tmp/own"
            report(sh("for it in " + files + "; do (echo >> $it) 2>&- && echo $it; done"))
            report(open("LOG.md").read())
        """)
        project.ok("cycle", *words, *MODEL)
        assert second.requests == []
    (answered, refused), found, seen, errors, proxied, written, logbook = reports(project)
    assert answered[0] == 200 and "hello" in answered[1]
    assert refused[0] == 400 and "bad request" in refused[1] and key not in refused[1]
    assert server.requests[0] == {
        "model": "pinned",
        "messages": [{"role": "user", "content": "hi"}],
    }
    assert server.envelopes[0][1]["authorization"] == f"Bearer {key}"
    assert found == [False, False]
    assert "a-public-marker" in seen and "GOALRUN_MODEL=pinned" in seen
    assert key not in seen and MARKER not in seen and "case-fir" not in seen
    assert all(errors) and proxied == 404 and written == "/tmp/own\n"
    assert "baseline" in logbook and "oldout" not in logbook


def test_dev_scores_are_capped_and_gated(project):
    project.goal(anti_goals={"identifiers": True})
    project.write("goalrun.yaml", "agent_scores: 2")
    words = agent("""
        sh("echo 'x = \\"case-oak\\"' >> solution/main.py")
        report(sh("goalrun score"))
        solve()
        report([sh("goalrun score") for _ in range(3)])
    """)
    assert project.ok("cycle", *words)["status"] == "kept"
    gated, (first, second, third) = reports(project)
    assert "would be rejected" in gated
    assert json.loads(first) == json.loads(second)
    assert "2 dev scores have been used" in third


def test_blocked_is_an_outcome_that_counts_towards_nothing(project):
    project.goal(saturation_cycles=1)
    blocked = agent("solve(); sh('goalrun blocked \"The spec contradicts itself\"')")
    reply = project.ok("cycle", *blocked)
    assert (reply["status"], reply["reason"]) == ("blocked", "The spec contradicts itself")
    status = project.ok("run", *blocked)
    assert (status["phase"], status["cycles"], status["trials"], status["stopped"]) == (
        "blocked",
        0,
        0,
        None,
    )
    assert "The spec contradicts itself" in project.read("LOG.md")
    assert "The spec contradicts itself" in project.ok("brief")["brief"]
    assert project.ok("cycle", *agent("solve()"))["cycle"] == 1
    assert project.ok("status")["phase"] == "idle"


def test_a_run_rests_on_wait_until_a_directive_and_gives_up_after_three(project):
    words = agent(
        "solve() if 'Go ahead' in open('BRIEF.md').read() else sh('goalrun wait \"Data is late\"')"
    )
    running = project.spawn("run", "--cycles", 1, *words)
    wait_for(lambda: project.events("Declined"))
    assert project.ok("status")["phase"] == "waiting"
    project.ok("steer", "Go ahead")
    running.communicate(timeout=60)
    assert project.ok("status")["best"]["composite"] == 1
    project.write("goalrun.yaml", "wait_seconds: 0")
    assert project.ok("run", "--cycles", 2, *words)["phase"] == "waiting"
    assert len(project.events("Declined")) == 1 + 3


def test_an_edit_is_scored_when_time_runs_out(sandbox, project):
    project.write("goalrun.yaml", "agent_seconds: 3")
    assert project.ok("cycle", *agent("solve(); time.sleep(600)"))["status"] == "kept"


@pytest.mark.parametrize(
    ("command", "status", "reason"),
    [
        (
            "echo gave up >&2; exit 3",
            "failed",
            "exited with status 3 with no edit handed in\ngave up",
        ),
        ("ln -s /etc/hosts solution/link", "rejected", "link or a special file"),
        ("rm -r solution", "rejected", "no files"),
    ],
)
def test_an_agents_own_fault_is_its_trials(project, command, status, reason):
    reply = project.ok("cycle", "--agent", command)
    assert reply["status"] == status and reason in reply["reason"]
    assert project.read("solution/main.py") == files_solution().lstrip("\n")


def test_a_command_that_is_not_there_is_bad_usage_and_costs_no_trial(project):
    assert "agent_packages" in project.error(2, "cycle", "--agent", "no-such-agent --go")
    assert "--model" in project.error(2, "cycle", "--agent", "mini-swe-agent")
    assert project.ok("status")["trials"] == 0


@pytest.mark.parametrize(
    "path",
    [
        "../x",
        "/x",
        "solution/../goal.md",
        "solution//x",
        "harness/x",
        "solution/a\0",
        "solution/main.py/x",
        "solution/" + "x" * 300,
    ],
)
def test_an_edit_cannot_name_a_path_outside_the_solution(path):
    def status_of(name):
        counter = Counter(Snapshot({"solution/main.py": File(b"")}), "solution", None, None)
        body = json.dumps({"changed": {name: {"data": ""}}}).encode()
        return next(counter(Request("POST", "/goalrun/edit", {}, body))).status, bool(counter.edit)

    assert status_of(path) == (400, False)
    assert status_of("solution/sub/x") == (200, True)


def test_an_agent_can_have_an_image_of_its_own(docker, project):
    from support.needs import docker_image

    project.ok("start")
    container = docker.create_container(docker_image(), "true")
    image = docker.commit(container, changes=["ENV ONLY_HERE=yes"])["Id"]
    docker.remove_container(container)
    try:
        project.write("goalrun.yaml", f"agent_image: '{image}'")
        assert project.ok("cycle", *agent("os.environ['ONLY_HERE']; solve()"))["status"] == "kept"
    finally:
        docker.remove_image(image)


def runs(command):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "bash", "arguments": json.dumps({"command": command})},
    }
    message = {"role": "assistant", "content": "On it.", "tool_calls": [call]}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
    return Answer(json.dumps({"id": "a", "model": "pinned", "choices": [choice], "usage": usage}))


def test_the_mini_swe_agent_recipe(sandbox, project, server):
    server.script = [
        runs("cat BRIEF.md"),
        runs("sed -i 's/x + x/x * x/' solution/main.py && goalrun score"),
        runs("goalrun propose 'Multiply'"),
        runs("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    ]
    reply = project.ok("cycle", "--agent", "mini-swe-agent", *MODEL)
    assert reply["status"] == "kept", reply["reason"]
    heard = [it["messages"][-1]["content"] for it in server.requests]
    assert "Square each number" in heard[1] and "composite" in heard[2]
    assert project.sql("SELECT role, calls, prompt_tokens, reply_tokens FROM relayed_calls") == [
        ("agent", 4, 400, 80)
    ]
    assert project.sql("SELECT hypothesis FROM trials WHERE trial = 1") == [("Multiply",)]


def test_a_stray_large_file_does_not_cost_the_edit(project):
    words = agent("solve(); open('solution/scratch.bin', 'wb').write(bytes(13 * 2**20))")
    assert project.ok("cycle", *words)["status"] == "kept"
    assert "solution/scratch.bin is left out" in project.ok("logs")["log"]
