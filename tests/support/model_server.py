"""A scripted OpenAI-compatible server on loopback."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    body: str
    status: int = 200
    headers: dict = field(default_factory=dict)
    seconds_per_byte: float = 0


def says(text, finish="stop", usage=True):
    reply = {"choices": [{"message": {"content": text}, "finish_reason": finish}]}
    if usage:
        reply["usage"] = {"prompt_tokens": 100, "completion_tokens": 20}
    return Answer(json.dumps(reply))


def streams(*events):
    body = "".join(f"data: {it if isinstance(it, str) else json.dumps(it)}\n\n" for it in events)
    return Answer(body, headers={"Content-Type": "text/event-stream"})


def fails(status, message="no", code=None, **headers):
    return Answer(json.dumps({"error": {"message": message, "code": code}}), status, headers)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        sent = self.rfile.read(length := int(self.headers["Content-Length"] or 0))
        if len(sent) < length:
            return  # its sender was killed
        request = json.loads(sent or "{}")
        self.server.requests.append(request)
        self.server.envelopes.append((self.path, {k.lower(): v for k, v in self.headers.items()}))
        script = self.server.script
        answer = script.pop(0) if len(script) > 1 else script[0]
        answer = answer(request) if callable(answer) else answer
        body = answer.body.encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(answer.status)
            headers = {"Content-Type": "application/json", "Content-Length": len(body)}
            for name, value in (headers | answer.headers).items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            for piece in (
                [body[i : i + 1] for i in range(len(body))] if answer.seconds_per_byte else [body]
            ):
                self.wfile.write(piece)
                time.sleep(answer.seconds_per_byte)

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    """Gives the answers of `script` in turn, then repeats the last."""

    request_queue_size = 64

    def __init__(self, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.url = f"http://{address}:{self.server_port}/v1"
        self.script = [fails(500)]
        self.requests = []
        self.envelopes = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def prompts(self):
        return ["\n".join(it["content"] for it in request["messages"]) for request in self.requests]
