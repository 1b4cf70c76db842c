"""The `goalrun` command that a sandboxed agent has, and the wrapper that hands in its edit.

The agent can change all that this sees, so the controller trusts none of what it sends.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
from typing import Any

_WORKDIR, _ORIGINAL = "/goalrun/work", "/goalrun/work/.goalrun/original"
_LARGEST_EDIT = 15 * 2**20  # as base64, within what a request may be


def _files(root: str) -> dict[str, str]:
    """The solution's, by path from `root`."""
    top = os.path.join(root, os.environ["GOALRUN_SOLUTION"])
    paths = [top] if os.path.isfile(top) else []
    for folder, folders, names in os.walk(top):
        folders[:] = [it for it in folders if it not in (".git", "__pycache__")]
        links = [it for it in folders if os.path.islink(os.path.join(folder, it))]
        paths += [os.path.join(folder, it) for it in (*names, *links)]
    return {os.path.relpath(it, root): it for it in paths}


def _described(path: str) -> dict[str, str]:
    if os.path.islink(path) or not os.path.isfile(path):
        return {"data": "", "kind": "link"}
    if not os.access(path, os.R_OK):
        os.chmod(path, os.stat(path).st_mode | 0o400)
    with open(path, "rb") as file:
        data = base64.b64encode(file.read()).decode()
    return {"data": data, "kind": "executable" if os.stat(path).st_mode & 0o100 else "file"}


def _edit() -> dict[str, Any]:
    before = _files(_ORIGINAL)
    after = {path: _described(it) for path, it in _files(_WORKDIR).items()}
    changed = {
        at: it for at, it in after.items() if at not in before or it != _described(before[at])
    }
    while sum(len(it["data"]) for it in changed.values()) > _LARGEST_EDIT:
        del changed[largest := max(changed, key=lambda at: len(changed[at]["data"]))]
        print(
            f"The change to {largest} is left out: an edit may be 11 MiB at most.", file=sys.stderr
        )
    return {"changed": changed, "removed": sorted(before.keys() - after.keys())}


def _post(name: str, body: dict[str, Any]) -> int:
    connection = http.client.HTTPConnection(os.environ["GOALRUN_DESK"])
    connection.request("POST", f"/goalrun/{name}", json.dumps(body))
    response = connection.getresponse()
    answer = json.load(response)
    if response.status != 200 or name != "edit":
        print(answer["error"]["message"] if response.status != 200 else json.dumps(answer))
    return int(response.status != 200)


def _supervise(command: str, seconds: float) -> int:
    solution = os.environ["GOALRUN_SOLUTION"]
    source = os.path.join(_ORIGINAL, solution)
    os.makedirs(os.path.dirname(solution) or ".", exist_ok=True)
    (shutil.copytree if os.path.isdir(source) else shutil.copy)(source, solution)
    os.environ["PATH"] = f"{_WORKDIR}/.goalrun/bin:{os.environ['PATH']}"
    status = 0
    try:
        status = subprocess.run(["sh", "-c", command], timeout=seconds).returncode
    except subprocess.TimeoutExpired:
        print("The agent's time is up.", file=sys.stderr)
        status = 124
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)  # everything in the sandbox but this and the worker
    return _post("edit", _edit()) or status


def main() -> int:
    parser = argparse.ArgumentParser("goalrun")
    commands = parser.add_subparsers(dest="command", required=True)
    score = commands.add_parser("score", help="score the solution on dev, as it is now")
    score.add_argument("--slice", help="a part of dev, if the harness has them")
    propose = commands.add_parser("propose", help="say what you changed, and why it should help")
    propose.add_argument("text")
    propose.add_argument("--expect", help="the result that would bear it out")
    propose.add_argument("--next", help="what you would try after this")
    commands.add_parser("blocked", help="say what a person must do first").add_argument("text")
    commands.add_parser("wait", help="say why a later try could go better").add_argument("text")
    given = vars(parser.parse_args())
    name = given.pop("command")
    return _post(name, {**given, **_edit()} if name in ("score", "propose") else given)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--supervise"]:
        sys.exit(_supervise(os.environ["GOALRUN_AGENT"], float(sys.argv[2])))
    sys.exit(main())
