"""The model proposer, against a scripted server on loopback."""

import base64
import json
import socket
import ssl
import subprocess

import pytest
from support.model_server import Answer, ModelServer, fails, says
from support.project import MARKER, calls_solution, wait_for

PLAIN = "memory: recent\ntuning: false\nsearch: local\n"
MODEL = ("--model", "scripted")


def edit(expression, old="x + x"):
    return says(
        f"Hypothesis: try {expression}\nNext: rest\n\nsolution/law.py\n"
        f"<<<<<<< SEARCH\n    return {old}\n=======\n    return {expression}\n>>>>>>> REPLACE\n"
    )


@pytest.fixture
def project(calls_project):
    calls_project.write("goalrun.yaml", "outage_seconds: 0.7\n" + PLAIN)
    return calls_project


def test_a_model_is_briefed_and_its_edit_is_scored(project, server):
    project.write("spec.md", "A square is a number times itself.")
    server.script = [edit("1 / 0"), edit("x * x")]
    assert project.ok("cycle", *MODEL)["status"] == "failed"
    assert project.ok("cycle", *MODEL)["status"] == "kept"
    assert project.read(project.solution) == calls_solution("x * x")
    for expected in (
        "Square each number",
        "times itself",
        "return x + x",
        "0.25",
        "try 1 / 0",
        "ZeroDivisionError",
    ):
        assert expected in server.prompts[1]
    assert MARKER not in server.prompts[1]
    assert "Next hypothesis: rest" in project.read("LOG.md")
    assert project.sql("SELECT sum(prompt_tokens), sum(reply_tokens) FROM model_calls") == [
        (200, 40)
    ]
    assert project.ok("status")["dollars"] is None
    assert "test-key-1234" not in project.journal.read_text()


def test_nothing_is_sent_until_a_model_is_named(project, server):
    project.ok("cycle", "--batch", 2)
    assert server.requests == []


def test_the_prompt_stays_bounded_and_memory_can_be_turned_off(project, server):
    server.script = [edit(f"x + {n}.5") for n in range(100, 131)]
    project.ok("run", "--cycles", 30, *MODEL)
    assert len(server.prompts[29]) - len(server.prompts[12]) < 20
    project.ok("cycle", "--memory", "none", *MODEL)
    assert "x + 129.5" in server.prompts[29] + project.ok("brief")["brief"]
    assert "x + 129.5" not in server.prompts[30]


def test_a_reply_that_does_not_apply_is_retried_with_the_reason(project, server):
    server.script = [edit("x * x", old="y + y"), says("I would rather not."), edit("x * x")]
    assert project.ok("cycle", *MODEL)["status"] == "kept"
    assert "not in the solution" in server.prompts[1] and "no SEARCH" in server.prompts[2]
    assert project.ok("status")["trials"] == 1


def test_replies_that_never_apply_make_a_failed_trial_with_no_score(project, server):
    server.script = [says("<<<<<<< SEARCH\n    return x + x\n=======\n    return x *", "length")]
    assert project.ok("cycle", *MODEL)["status"] == "failed"
    assert project.sql("SELECT solution_hash, composite FROM trials WHERE trial = 1") == [
        (None, None)
    ]
    assert len(server.requests) == 3


def test_parameters_that_a_provider_rejects_are_dropped_or_lowered(project, server):
    def picky(request):
        if "temperature" in request:
            return fails(400, "Unsupported value: 'temperature' does not support 0.7")
        if "max_completion_tokens" in request:
            return fails(422, "Extra inputs are not permitted: max_completion_tokens")
        if request["max_tokens"] > 4096:
            return fails(400, "max_tokens is too large: this model supports at most 4096")
        return edit("x * x")

    server.script = [picky]
    assert project.ok("cycle", "--temperature", 0.7, *MODEL)["status"] == "kept"
    assert server.requests[0]["temperature"] == 0.7 and server.requests[-1]["max_tokens"] == 4096


@pytest.mark.parametrize(
    ("answer", "code", "expected"),
    [
        (fails(401, "Incorrect key test-key-1234"), 5, "OPENAI_API_KEY"),
        (fails(429, code="insufficient_quota"), 5, "credit"),
        (fails(429, Retry_After=300), 5, "a wait of 300 s"),
        (fails(503), 5, "503"),
        (fails(200, "Insufficient credits", code=402), 5, "Insufficient credits"),
        (says("", finish="error"), 5, "ended in an error"),
        (
            Answer("<html>Sign in</html>", headers={"Content-Type": "text/html"}),
            5,
            "not a chat completion",
        ),
        (Answer('{"choices": ['), 5, "not a chat completion"),
        (Answer("{}"), 5, "not a chat completion"),
        (Answer(edit("x * x").body, seconds_per_byte=0.02), 5, "no reply within 1 s"),
        (fails(200, "the prompt exceeds the context", code=400), 2, "larger context"),
        (fails(404, "no such model"), 2, "model's name"),
        (fails(400, "the prompt exceeds the context"), 2, "larger context"),
    ],
    ids=[
        "key",
        "quota",
        "long wait",
        "down",
        "error as 200",
        "error as reply",
        "html",
        "cut",
        "empty",
        "trickle",
        "context as 200",
        "model",
        "context",
    ],
)
def test_an_outage_or_a_bad_key_costs_no_trial(project, server, answer, code, expected):
    usual = project.read("goalrun.yaml")
    project.write("goalrun.yaml", usual + "reply_seconds: 1" * bool(answer.seconds_per_byte))
    server.script = [answer]
    message = project.error(code, "cycle", *MODEL)
    project.write("goalrun.yaml", usual)
    assert expected in message and "test-key-1234" not in message
    status = project.ok("status")
    assert (status["cycles"], status["trials"], status["tokens"]) == (0, 0, 0)
    server.script = [edit("x * x")]
    assert project.ok("cycle", *MODEL)["cycle"] == 1


@pytest.mark.parametrize(
    ("stated", "is_believed"), [(100.0, True), ("100", False), (10**30, False)]
)
def test_odd_usage_costs_no_reply(project, server, stated, is_believed):
    answer = json.loads(edit("x * x").body)
    answer["usage"]["prompt_tokens"] = stated
    server.script = [Answer(json.dumps(answer))]
    assert project.ok("cycle", *MODEL)["status"] == "kept"
    tokens = project.ok("status")["tokens"]
    assert (tokens == 120) == is_believed and tokens < 10_000


def test_a_short_outage_is_waited_out(project, server):
    project.write("goalrun.yaml", PLAIN)
    server.script = [fails(500), edit("x * x")]
    assert project.ok("cycle", *MODEL)["status"] == "kept"


def test_a_missing_server_or_key_is_explained(project, monkeypatch):
    assert "OPENAI_API_KEY" in project.error(2, "cycle", *MODEL)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
        assert "not working" in project.error(5, "cycle", *MODEL)


def test_a_recorded_reply_is_not_bought_again(project, server):
    server.script = [says("Nothing."), fails(401)]
    project.error(5, "cycle", *MODEL)
    server.script = [edit("__import__('time').sleep(0.3) or x * x")]
    running = project.spawn("cycle", *MODEL)
    wait_for(lambda: project.events("Proposed"))
    running.kill()
    running.communicate()
    assert project.ok("cycle", *MODEL)["status"] == "kept"
    assert len(server.requests) == 3 and project.ok("status")["tokens"] == 240


def test_the_token_cap_is_checked_before_each_call(project, server):
    server.script = [edit(f"x + {n}.5") for n in range(99)]
    status = project.ok("run", "--max-tokens", 1500, *MODEL)
    assert 0 < status["tokens"] == 120 * len(server.requests) <= 1500
    assert all(it["max_completion_tokens"] + 120 * n < 1500 for n, it in enumerate(server.requests))
    assert "cap of 1,500 tokens" in project.error(4, "cycle", "--max-tokens", 1500, *MODEL)
    assert project.ok("status")["tokens"] == status["tokens"]


def test_cost_is_counted_and_capped_by_the_goal(project, server):
    server.script = [edit(f"x + {n}.5") for n in range(99)]
    project.goal("## Constraints\n\nSpend at most $1.50.")
    assert "prices" in project.error(2, "cycle", *MODEL) and not server.requests
    prices = ("--input-price", 1000, "--output-price", 2000)
    status = project.ok("run", "--cycles", 50, *prices, *MODEL)
    assert 0 < status["dollars"] == pytest.approx(0.14 * len(server.requests))
    assert status["dollars"] <= 1.5


def test_usage_is_estimated_when_the_server_gives_none(project, server):
    server.script = [says("```python\ndef square(x):\n    return x * x\n```", usage=False)]
    project.ok("cycle", *MODEL)
    assert project.sql("SELECT estimated, prompt_tokens > 100 FROM model_calls") == [(True, True)]


def test_a_proxy_is_used_unless_the_server_is_exempt(project, server, monkeypatch):
    server.script = [edit("x * x")]
    with ModelServer() as proxy:
        proxy.script = [edit("1 / 0")]
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:p%40ss@"))
        monkeypatch.setenv("no_proxy", "elsewhere")
        assert (
            json.loads(project.spawn("cycle", "--json", *MODEL).communicate()[0])["status"]
            == "failed"
        )
        ((path, headers),) = proxy.envelopes
        assert path == f"{server.url}/chat/completions"
        assert headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert project.ok("cycle", *MODEL)["status"] == "kept"


def test_the_key_goes_only_to_a_server_whose_certificate_is_trusted(project, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    words = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*words.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    server = ModelServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.script = [edit("x * x")]
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("http", "https"))
    with server:
        assert "certificate" in project.error(5, "cycle", *MODEL) and not server.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (
            json.loads(project.spawn("cycle", "--json", *MODEL).communicate()[0])["status"]
            == "kept"
        )
