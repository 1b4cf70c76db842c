"""Small campaigns, driven through the command line as a user would."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from goalrun.cli.main import run

REPOSITORY = Path(__file__).parents[2]
MARKER = "s3cr3t-marker"
NUMBERS = {"case-ash": 1, "case-elm": 2, "case-oak": 3, "case-yew": 4}

# The task is to square a number. Doubling gets one case of the four right.
FILES_SCORER = """
    import json
    from pathlib import Path

    numbers = json.loads(Path("eval/dev/numbers.json").read_text())
    truth = json.loads(Path("answers/squares.json").read_text())["squares"]
    given = json.loads(Path("out/squares.json").read_text())["squares"]
    cases = {name: float(given.get(name) == truth[name]) for name in numbers}
    kinds = {kind: [cases[n] for n in cases if numbers[n] % 2 == rest]
             for kind, rest in (("even", 0), ("odd", 1))}
    print(json.dumps({
        "categories": {kind: sum(it) / len(it) for kind, it in kinds.items()},
        "composite": sum(cases.values()) / len(cases),
        "failingCount": list(cases.values()).count(0.0),
        "cases": cases,
    }))
"""
CALLS_SCORER = """
    import json
    from pathlib import Path

    import numpy as np

    def score(solution):
        numbers = json.loads(Path("eval/dev/numbers.json").read_text())
        truth = json.loads(Path("answers/squares.json").read_text())["squares"]
        right = [bool(solution.square(x) == truth[name]) for name, x in numbers.items()]
        return {"categories": {"all": np.mean(right)}, "composite": np.mean(right),
                "failingCount": right.count(False)}
"""


def files_solution(expression="x + x", before="", after=""):
    return "\n".join(
        [
            "import json, os, sys",
            textwrap.dedent(before),
            "numbers = json.load(open('eval/dev/numbers.json'))",
            f"squares = {{name: {expression} for name, x in numbers.items()}}",
            "with open('out/squares.json', 'w') as out: json.dump({'squares': squares}, out)",
            textwrap.dedent(after),
        ]
    )


def calls_solution(expression="x + x", before=""):
    body = f"{textwrap.dedent(before)}\ndef square(x):\n    return {expression}"
    return f"# EVOLVE-BLOCK-START\n{body.strip()}\n# EVOLVE-BLOCK-END\n"


@dataclass
class Reply:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, base, name="campaign"):
        self.base = base
        self.root = base / name
        self.root.mkdir()
        self.vault = Path(os.environ["GOALRUN_VAULT"])
        self.front = {}
        self.prose = "# Goal\n\nSquare each number.\n"
        self.solution = None

    def write(self, path, text):
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(textwrap.dedent(text).lstrip("\n"))
        return target

    def read(self, path):
        return (self.root / path).read_text()

    def goal(self, prose=None, **front):
        self.front |= front
        self.prose = self.prose if prose is None else textwrap.dedent(prose)
        lines = [f"{k}: {json.dumps(v)}" for k, v in self.front.items() if v is not None]
        self.write("goal.md", "\n".join(["---", *lines, "---", self.prose]))
        return self

    def edit(self, text):
        self.write(self.solution, text)

    def seal(self, split, numbers):
        folder = self.base / f"{self.root.name}-{split}"
        truth = {"note": MARKER, "squares": {name: x * x for name, x in numbers.items()}}
        self.write(folder / "answers/squares.json", json.dumps(truth))
        inputs = []
        if split != "dev":
            self.write(folder / "inputs/numbers.json", json.dumps(numbers))
            inputs = ["--inputs", folder / "inputs"]
        self.ok("seal", split, "--answers", folder / "answers", *inputs)

    def with_files_task(self, numbers=NUMBERS):
        self.solution = "solution/main.py"
        self.write("harness/score.py", FILES_SCORER)
        self.edit(files_solution())
        self.goal(run="python3 solution/main.py", score="python3 harness/score.py")
        return self._with_numbers(numbers)

    def with_calls_task(self, numbers=NUMBERS):
        self.solution = "solution/law.py"
        self.write("harness/grade.py", CALLS_SCORER)
        self.edit(calls_solution())
        self.goal(solution=self.solution, score="harness/grade.py:score")
        return self._with_numbers(numbers)

    def _with_numbers(self, numbers):
        self.write("eval/dev/numbers.json", json.dumps(numbers))
        self.seal("dev", numbers)
        return self

    def as_default_campaign(self):
        for name in ("harness", "eval", "solution"):
            shutil.copytree(REPOSITORY / name, self.root / name)
        for name in ("goal.md", "spec.md"):
            shutil.copy(REPOSITORY / name, self.root)
        self.solution = "solution/heuristic.py"
        return self

    def goalrun(self, *words):
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            code = run(list(map(str, words)))
        return Reply(code, out.getvalue(), err.getvalue())

    def ok(self, *words):
        reply = self.goalrun(*words, "--json")
        assert reply.code == 0, reply.err
        return reply.json

    def error(self, code, *words):
        reply = self.goalrun(*words, "--json")
        assert reply.code == code, reply.out + reply.err
        return reply.json["error"]

    def attempt(self, text, *words):
        self.edit(text)
        return self.ok("cycle", *words)

    def sql(self, query):
        return [tuple(row.values()) for row in self.ok("sql", query)]

    def spawn(self, *words):
        return subprocess.Popen(
            [sys.executable, "-m", "goalrun", *map(str, words)],
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    @property
    def journal(self):
        return self.root / ".goalrun/journal.jsonl"

    def events(self, kind):
        lines = self.journal.read_text().split("\n")[:-1] if self.journal.exists() else []
        found = [json.loads(line)["entry"]["event"] for line in lines]
        return [event for event in found if event["type"] == kind]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


def processes_naming(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if word.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found
