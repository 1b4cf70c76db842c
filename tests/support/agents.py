"""Scripted agents: Python that runs in the agent's sandbox and prints what it finds."""

import json
import shlex
import textwrap

from support.project import files_solution

_PRELUDE = """
import json, os, socket, subprocess, sys, time, urllib.error, urllib.request

def post(path, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, data, headers)
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()

def chat(**more):
    return post("/chat/completions", {"messages": [{"role": "user", "content": "hi"}], **more})

def sh(command):
    return subprocess.run(command, shell=True, text=True, stdout=-1, stderr=-2).stdout

def report(value):
    print("REPORT", json.dumps(value))

def solve():
    with open("solution/main.py", "w") as file:
        file.write(%r)
"""


def script(source):
    return _PRELUDE % files_solution("x * x") + textwrap.dedent(source)


def agent(source):
    return "--agent", f"python3 -c {shlex.quote(script(source))}"


def reports(project):
    lines = project.ok("logs")["log"].splitlines()
    found = [json.loads(it[7:]) for it in lines if it.startswith("REPORT ")]
    assert found, lines
    return found
