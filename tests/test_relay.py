"""The relay, from inside real sandboxes."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from goalrun.relay.apis import CHAT, MESSAGES, RESPONSES, ForbiddenError
from support.agents import agent, reports, script
from support.model_server import Answer, fails, says, streams
from support.project import files_solution, wait_for

MODEL = ("--model", "pinned")
USAGE = "SELECT prompt_tokens, reply_tokens, estimated FROM relayed_calls"
WORD = {"choices": [{"delta": {"content": "word"}}]}
STARTED = {
    "type": "message_start",
    "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 2, "output_tokens": 1}},
}
ANSWERS = {
    "chat": (
        "/chat/completions",
        Answer('{"usage": {"prompt_tokens": 7, "completion_tokens": 3}}'),
    ),
    "chat stream": (
        "/chat/completions",
        streams(
            WORD, {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}, "[DONE]"
        ),
    ),
    "responses": ("/responses", Answer('{"usage": {"input_tokens": 7, "output_tokens": 3}}')),
    "responses stream": (
        "/responses",
        streams(
            {"response": {"usage": None}},
            {"response": {"usage": {"input_tokens": 7, "output_tokens": 3}}},
        ),
    ),
    "messages": (
        "/messages",
        Answer(
            '{"usage": {"input_tokens": 4, "cache_creation_input_tokens": 3, "output_tokens": 3}}'
        ),
    ),
    "messages stream": (
        "/messages",
        streams(STARTED, {"type": "message_delta", "usage": {"output_tokens": 3}}),
    ),
}


@pytest.mark.parametrize("kind", ANSWERS)
def test_each_api_passes_unchanged_and_is_counted(project, server, kind):
    path, answer = ANSWERS[kind]
    server.script = [answer]
    body = {"model": "other", "stream": "stream" in kind, "stream_options": {"include_usage": True}}
    words = agent(
        f"report(post({path!r} + '?beta=true', {body}, **{{'anthropic-version': 'v', 'x-other': '1'}}))"
    )
    project.ok("cycle", *words, *MODEL, "--input-price", 1e6, "--output-price", 2e6)
    assert reports(project) == [[200, answer.body]]
    ((sent_to, headers),) = server.envelopes
    assert (sent_to, server.requests[0]["model"]) == (f"/v1{path}", "pinned")
    assert headers["anthropic-version"] == "v" and "x-other" not in headers
    assert headers.get("x-api-key") == (
        os.environ["OPENAI_API_KEY"] if path == "/messages" else None
    )
    assert project.sql(USAGE) == [(7, 3, False)]
    assert project.sql("SELECT tokens, dollars FROM cycles WHERE cycle = 1") == [(10, 13)]


def test_a_stream_is_counted_though_its_caller_asks_for_no_usage(project, server):
    server.script = [ANSWERS["chat stream"][1], streams(WORD, WORD, "[DONE]")]
    project.ok("cycle", *agent("report(chat(stream=True))"), *MODEL)
    assert "word" in reports(project)[0][1] and "usage" not in reports(project)[0][1]
    assert server.requests[0]["stream_options"] == {"include_usage": True}
    project.ok("cycle", *agent("chat(stream=True)"), *MODEL)
    stated, guessed = project.sql(USAGE)
    assert stated == (7, 3, False) and guessed[0] > 0 and guessed[1:] == (2, 1)


def test_a_stream_arrives_as_it_is_made(sandbox, project, monkeypatch):
    heard = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            if not body.get("stream"):
                return heard.set()
            self.wfile.write(b"data: first\n")
            return self.wfile.write(b"data: in time\n" if heard.wait(20) else b"data: held back\n")

    words = agent("""
        body = json.dumps({"stream": True}).encode()
        stream = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/responses", body)
        report([stream.readline().decode(), chat()[0], stream.read().decode()])
    """)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{upstream.server_port}/v1")
        project.ok("cycle", *words, *MODEL)
        upstream.shutdown()
    assert reports(project) == [["data: first\n", 200, "data: in time\n"]]


def test_large_many_and_broken_requests(sandbox, project, server):
    server.script = [lambda request: says(request["messages"][0]["content"])]
    words = agent("""
        from concurrent.futures import ThreadPoolExecutor
        def echoes(text):
            reply = chat(messages=[{"role": "user", "content": text}])[1]
            return json.loads(reply)["choices"][0]["message"]["content"] == text
        report([echoes("é" * 10**6), all(ThreadPoolExecutor(50).map(echoes, map(str, range(100))))])
        report([post("/chat/completions", it)[0] for it in (b"[]", b"{", b"[" * 10**5, b" " * 17 * 2**20)])
        report([post("/files", {})[0], post("/../v1/embeddings", {})[0]])
        for junk in (b"", b"\\x16\\x03junk\\r\\n\\r\\n", b"POST /v1/responses HTTP/1.1\\r\\n") * 20:
            with socket.create_connection(("127.0.0.1", 65001)) as link:
                link.sendall(junk)
        report(echoes("still there"))
    """)
    project.ok("cycle", *words, *MODEL)
    assert reports(project) == [[True, True], [400, 400, 400, 413], [404, 404], True]
    assert project.sql("SELECT calls FROM relayed_calls") == [(102,)]


@pytest.mark.parametrize("api", [CHAT, RESPONSES, MESSAGES])
def test_the_server_is_never_asked_to_reach_the_network_or_its_own_store(api):
    own = [
        {"type": "function", "name": "f"},
        {"name": "g", "input_schema": {"url": "x:y"}},
        {"type": "bash_20250124"},
    ]
    hosted = [
        {"type": it} for it in ("web_search", "web_fetch_20250910", "mcp", "code_interpreter")
    ]
    body = {
        "tools": own + hosted,
        "mcp_servers": [1],
        "web_search_options": {},
        "store": True,
        "plugins": [1],
    }
    assert api.cleaned(body, "m") == {"model": "m", "tools": own} | (
        {"store": False} if api is RESPONSES else {}
    )

    def cleaned(part):
        return api.cleaned(
            {"input" if api is RESPONSES else "messages": [{"content": [part]}]}, "m"
        )

    for part in (
        {"image_url": {"url": "http://a/b"}},
        {"image_url": " HTTPS://a"},
        {"source": {"url": "http://a"}},
        {"file_id": "f"},
    ):
        with pytest.raises(ForbiddenError):
            cleaned(part)
    for part in (
        {"image_url": {"url": "data:image/png;base64,AA"}},
        {"text": "http://a"},
        {"type": "tool_use", "input": {"url": "http://a"}},
    ):
        assert json.dumps(part) in json.dumps(cleaned(part))
    for body in ({"n": 5}, {"previous_response_id": "r"}, {api.limits[0]: -1}):
        with pytest.raises(ForbiddenError):
            api.cleaned(body, "m")


def test_the_budget_cuts_an_agent_off_and_keeps_its_edit(project, server):
    server.script = [says("ok")]
    words = agent("solve(); report([chat(max_tokens=10**6)[0] for _ in range(12)])")
    assert project.ok("cycle", *words, *MODEL, "--max-tokens", 1000)["status"] == "kept"
    (statuses,) = reports(project)
    assert statuses == [200] * 6 + [403] * 6
    assert [it["max_tokens"] < 1000 - 120 * n for n, it in enumerate(server.requests)] == [True] * 6
    assert "cap of 900 tokens" in project.error(
        4, "cycle", *agent("chat()"), *MODEL, "--max-tokens", 900
    )
    assert project.ok("status")["tokens"] == 720


def test_what_was_spent_survives_a_kill_and_not_a_new_history(project, server):
    server.script = [says("ok")]
    running = project.spawn("cycle", *agent("chat(); chat(); time.sleep(600)"), *MODEL)
    wait_for(lambda: project.ok("status")["tokens"] == 240)
    assert project.ok("status")["phase"] == "thinking"
    running.kill()
    running.communicate()
    project.ok("cycle", *agent("chat(); solve()"), *MODEL)
    assert project.sql("SELECT tokens FROM cycles WHERE cycle = 1") == [(360,)]
    project.journal.unlink()
    assert project.ok("start")["tokens"] == 0


@pytest.mark.parametrize(
    ("answer", "code"), [(fails(503), 5), (fails(401, "key test-…34"), 5), (fails(404), 2)]
)
def test_a_server_that_fails_is_not_the_agents_failure(project, server, answer, code):
    project.write("goalrun.yaml", "outage_seconds: 0.6")
    server.script = [answer]
    assert "model's server" in project.error(code, "cycle", *agent("report(chat())"), *MODEL)
    assert reports(project)[0][0] == 403 and "test-" not in reports(project)[0][1]
    assert project.ok("status")["trials"] == 0
    project.write("goalrun.yaml", "outage_seconds: 60")
    server.script = [fails(503), says("back")]
    assert (
        project.ok("cycle", *agent("assert chat()[0] == 200; solve()"), *MODEL)["status"] == "kept"
    )


ASKS = script("") + "\ntry:\n    asked = chat()[0]\nexcept (KeyError, OSError):\n    asked = None\n"
TRIES_THE_PORT = "import socket; assert socket.socket().connect_ex(('127.0.0.1', 65001))\n"


@pytest.mark.parametrize("role", ["solution", "scorer"])
def test_only_the_sandbox_that_goal_md_names_gets_the_model(sandbox, project, server, role):
    server.script = [says("ok")]
    has, lacks = ASKS + "assert asked == 200\n", TRIES_THE_PORT
    project.goal(model={"for": [role]})
    project.edit(files_solution(before=has if role == "solution" else lacks))
    project.write(
        "harness/score.py", (has if role == "scorer" else lacks) + project.read("harness/score.py")
    )
    assert "--scoring-model" in project.error(2, "start")
    assert not server.requests
    assert project.ok("start", "--scoring-model", "judge")["tokens"] == 240
    assert project.sql("SELECT cycle, role, model, calls FROM relayed_calls") == [
        (0, role, "judge", 2)
    ]


def test_a_judge_is_answered_while_it_calls_the_solution(calls_project, server):
    server.script = [says("ok")]
    scorer = "def score(solution):\n    return {'composite': sum(solution.square(chat()[0]) for _ in 'ab')}"
    calls_project.write("harness/grade.py", script(scorer))
    calls_project.goal(model={"for": ["scorer"], "name": "judge"})
    assert calls_project.ok("score")["composite"] == 800


@pytest.fixture
def asking(project, server):
    server.script = [says("ok")]
    project.goal(model={"for": ["solution"], "prefix": "MY_LLM", "tokens": 400})
    project.edit(files_solution(before=ASKS))
    project.ok("start", "--scoring-model", "judge")
    return project


def test_an_error_in_a_stream_is_the_servers_and_not_the_solutions(asking, server):
    asking.edit(files_solution("x * x", before=script("chat(stream=True)")))
    server.script = [streams(WORD, {"error": {"code": 502, "message": "it died"}})]
    assert "it died" in asking.error(5, "cycle")
    server.script = [streams(WORD, "[DONE]")]
    assert asking.ok("cycle")["status"] == "kept"


def test_the_model_is_frozen_with_the_epoch(asking, server, monkeypatch):
    assert "epoch" in asking.error(2, "score", "--scoring-model", "stronger")
    monkeypatch.setenv("MY_LLM_MODEL", "stronger")
    assert "epoch" in asking.error(2, "score")
    assert {it["model"] for it in server.requests} == {"judge"}
    asking.ok("epoch", "--reason", "A better model")
    assert server.requests[-1]["model"] == "stronger"


def test_a_key_goes_only_to_the_address_that_it_was_given_with(asking, server, monkeypatch):
    monkeypatch.setenv("MY_LLM_API_BASE", server.url + "/own")
    asking.ok("score")
    assert server.envelopes[-1][0] == "/v1/own/chat/completions"
    assert "authorization" not in server.envelopes[-1][1]


def test_a_score_that_lacked_its_model_is_never_counted(asking, server):
    asking.write("goalrun.yaml", "outage_seconds: 0")
    server.script = [fails(503)]
    asking.edit(files_solution("x * x if asked == 200 else 0", before=ASKS))
    assert "not working" in asking.error(5, "cycle")
    assert asking.sql("SELECT trial FROM trials") == [(0,)]
    assert "cap of 300 tokens" in asking.error(4, "cycle", "--max-tokens", 300)
    server.script = [says("ok")]
    reply = asking.ok("cycle")
    assert (reply["trial"], reply["status"]) == (1, "kept")


def test_a_solution_fails_past_its_own_tokens(asking):
    greedy = asking.attempt(files_solution("x * x", before=script("[chat() for _ in range(9)]")))
    assert (greedy["status"], greedy["reason"]) == ("failed", "it passed model.tokens (400)")
    assert (
        asking.attempt(files_solution("x * x", before=script("[chat() for _ in range(3)]")))[
            "status"
        ]
        == "kept"
    )


def test_a_reply_that_the_cap_cuts_short_gives_no_score(asking, server):
    def uses_all(request):
        usage = {
            "prompt_tokens": 10,
            "completion_tokens": min(request["max_completion_tokens"], 350),
        }
        return Answer(json.dumps({"usage": usage}))

    server.script = [uses_all]
    assert "cap of 550 tokens" in asking.error(4, "score", "--max-tokens", 550)
    assert asking.ok("score", "--max-tokens", 2000)["composite"] == 0.25


def test_an_answer_that_is_cut_is_asked_for_again_and_both_are_counted(project, server):
    server.script = [Answer("{", headers={"Content-Length": 99}), says("whole")]
    assert (
        project.ok("cycle", *agent("assert 'whole' in chat()[1]; solve()"), *MODEL)["status"]
        == "kept"
    )
    assert project.sql("SELECT calls, estimated, prompt_tokens > 100 FROM relayed_calls") == [
        (2, 1, True)
    ]


def test_an_agent_that_is_always_refused_costs_no_trial_and_its_edit_is_saved(project, server):
    server.script = [fails(400, "tools are not supported")]
    assert "tools are not supported" in project.error(5, "cycle", *agent("solve(); chat()"), *MODEL)
    status = project.ok("status")
    assert (status["trials"], status["tokens"]) == (0, 0)
    project.ok("restore")
    assert "x * x" in project.read(project.solution)


def test_the_cap_still_holds_after_the_folder_is_moved(asking):
    asking.root = asking.root.rename(asking.base / "moved")
    asking.ok("score")
    assert asking.ok("status")["tokens"] == 360
