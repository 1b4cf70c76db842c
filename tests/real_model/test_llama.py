"""The model proposer against a real server and a real, tiny model: `make test-model`."""

import socket
import subprocess
import urllib.request

import pytest
from support.project import REPOSITORY, calls_solution, wait_for

pytestmark = pytest.mark.real_model


@pytest.fixture
def llama(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    cache, address = REPOSITORY / ".cache", f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} -c 4096 -t 1 -np 1 --seed 1 --offline --no-webui --api-key k"
    command = [cache / "llama/bin/llama-server", "-m", cache / "smollm2.gguf", *options.split()]

    def healthy():
        try:
            return urllib.request.urlopen(f"{address}/health").status == 200
        except OSError:
            return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(healthy)
            monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
            yield
        finally:
            server.terminate()


def test_a_real_models_edit_is_applied_scored_and_counted(calls_project, llama, monkeypatch):
    project = calls_project.goal("Make `square(x)` return x multiplied by itself.")
    project.write("goalrun.yaml", "model: smollm2\nreply_tokens: 160\ntemperature: 0.8")
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    assert "refused the key" in project.error(5, "cycle")
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    cycles = []
    while len(cycles) < 12 and not any(cycle["score"] for cycle in cycles):
        cycles.append(project.ok("cycle"))
        print(cycles[-1]["status"], cycles[-1]["score"], cycles[-1]["reason"])
    assert cycles[-1]["score"], [event["text"] for event in project.events("ModelReplied")]
    assert (project.read(project.solution) != calls_solution()) == (cycles[-1]["status"] == "kept")
    ((calls, tokens, estimated),) = project.sql(
        "SELECT count(*), sum(prompt_tokens + reply_tokens), bool_or(estimated) FROM model_calls"
    )
    print(f"{len(cycles)} cycles, {calls} calls, {tokens} tokens")
    assert tokens == project.ok("status")["tokens"] > 0 and not estimated
