"""One campaign run twice, undisturbed and then under faults, and what must hold between the two."""

import contextlib
import json
import os
import zlib
from collections import Counter
from dataclasses import dataclass
from random import Random
from unittest import mock

from support.formula import by_prompt
from support.killing import live
from support.leftovers import assert_nothing_is_left
from support.model_server import Answer, ModelServer
from support.project import Project, calls_solution

GOAL = """
    Fit the orbital period. Lower is better.

    ## Bar

    - Holdout composite <= 0.6

    Holdout: 500 calls per 24 hours.
"""
SCORER = """
    import json, math

    def score(solution):
        points = json.load(open("eval/dev/points.json"))
        factor = json.load(open("answers/factor.json"))
        pairs = zip(points, solution.square.map(points))
        cases = [abs(math.asinh(it) - math.asinh(factor * x**2.5)) for x, it in pairs]
        return {"composite": math.hypot(*cases) / 4, "cases": cases}
"""
# The holdout follows another law, so a run spends calls on it and is never accepted early.
GENERATOR = """
    import json, os

    for split, factor, shift in (("dev", 3.7, 0), ("probe", 3.7, 0.01), ("holdout", 40, 0.02)):
        os.makedirs(f"out/{split}/answers")
        json.dump(factor, open(f"out/{split}/answers/factor.json", "w"))
        if shift:
            os.makedirs(f"out/{split}/inputs")
            points = [1 + shift + at / 8 for at in range(16)]
            json.dump(points, open(f"out/{split}/inputs/points.json", "w"))
"""
PROPOSERS = {
    "model": ["--model", "m", "--batch", 4, "--in-flight", 3, "--no-tuning"],
    "tuned model": ["--model", "m", "--batch", 2],
    "search": ["--batch", 8],
    "long jobs": ["--model", "m"],
}
_TABLES = [
    "SELECT * EXCLUDE (seeds, seconds, proposed_at) FROM trials ORDER BY trial",
    "SELECT * EXCLUDE (seconds, ended_at) FROM cycles ORDER BY cycle",
    "FROM holdout",
    "FROM epochs",
    "FROM model_calls ORDER BY ALL",
    "SELECT trial, composite FROM jobs ORDER BY ALL",
]


def orbit(project, is_long=False):
    project.solution = "solution/law.py"
    project.write("harness/grade.py", SCORER)
    project.write("harness/generate.py", GENERATOR)
    project.write("eval/dev/points.json", json.dumps([1 + at / 8 for at in range(16)]))
    project.edit(calls_solution("x"))
    return project.goal(
        GOAL,
        solution=project.solution,
        score="harness/grade.py:score",
        generate="harness/generate.py",
        dry_run="true" if is_long else None,
    )


def history_of(project):
    """All that a user could compare, but for times and secret seeds."""
    lines = project.read("LOG.md").splitlines()
    return {
        **{query: project.sql(query) for query in _TABLES},
        "stops": project.events("Stopped"),
        "reflections": project.events("Reflected"),
        "solution": project.read(project.solution),
        "LOG.md": [it for it in lines if it.startswith(("#", "- Score", "- Result"))],
        "elites": sorted(it.name for it in project.root.glob(".goalrun/elites/[!.]*")),
    }


def assert_same_history(found, expected):
    for part, wanted in expected.items():
        pairs = zip(found[part], wanted, strict=False)
        first = next((it for it in pairs if it[0] != it[1]), (found[part][-1:], wanted[-1:]))
        assert found[part] == wanted, f"The histories differ in {part}: {first}"


def _fingerprint(request):
    return 1 + zlib.crc32(json.dumps(request["messages"]).encode()) % 10**6


def marked_reply(request):
    """Its count of tokens names its prompt, so the journal shows which prompts have been paid for."""
    usage = {"prompt_tokens": _fingerprint(request), "completion_tokens": 1}
    return Answer(json.dumps(json.loads(by_prompt(request).body) | {"usage": usage}))


@dataclass(frozen=True)
class Records:
    """What must never be taken back."""

    journal: bytes
    replies: Counter
    charges: list
    is_settled: bool

    @staticmethod
    def of(project):
        journal, ledger = project.journal, project.vault / "ledger.json"
        charges = json.loads(ledger.read_text()) if ledger.exists() else []
        return Records(
            journal.read_bytes().rpartition(b"\n")[0] if journal.exists() else b"",
            Counter(it["prompt_tokens"] for it in project.events("ModelReplied")),
            [it["id"] for it in charges],
            all(it["result"] for it in charges[-1:]),
        )

    def assert_kept_in(self, later):
        assert later.journal.startswith(self.journal), "a recorded line was lost"
        assert later.charges[: len(self.charges)] == self.charges, "a holdout call was refunded"

    def assert_not_bought_again(self, requests, needed):
        """`needed` counts an undisturbed run's prompts: one may rightly be sent more than once."""
        extra = self.replies + Counter(map(_fingerprint, requests)) - needed
        assert not extra, "a recorded reply was bought again, or a prompt has changed"

    def place_since(self, before):
        if self.charges != before.charges and not self.is_settled:
            return "in a holdout call"
        if self.journal == before.journal:
            return "before its first record"
        return "after " + json.loads(self.journal.rpartition(b"\n")[2])["entry"]["event"]["type"]


@dataclass(frozen=True)
class Script:
    proposer: str
    sandbox: str
    cycles: int
    trials: int = 200
    seed: int = 0
    is_whole: bool = True  # or only the run

    @property
    def steps(self):
        caps = ["--cycles", self.cycles, "--trials", self.trials, "--seed", self.seed]
        run = ["run", *caps, *PROPOSERS[self.proposer]]
        return [["start"], ["cycle", "-m", "By hand"], run, ["accept"]] if self.is_whole else [run]


class Ordeal:
    """Each fault in support/faults.py says how to `disturb` a step. By itself it is undisturbed."""

    def __init__(self, script, seed=0):
        self.script, self.random = script, Random(seed)
        self.blows = []  # a description of each
        self.lives, self.histories = [], []  # by step
        self.needed = None

    def go_through(self, base, calm=None):
        """Raises AssertionError at the first thing that does not hold."""
        base.mkdir(exist_ok=True)
        variables = {"GOALRUN_SANDBOX": self.script.sandbox, "GOALRUN_VAULT": str(base / "vault")}
        with mock.patch.dict(os.environ, variables, GOALRUN_MLFLOW="false"):
            self.project = project = Project(base)
            with self.surroundings():
                orbit(project, is_long=self.script.proposer == "long jobs")
                self.calm, self.needed = calm, calm and Records.of(calm.project).replies
                for place, words in enumerate(self.script.steps):
                    self._step(place, words)
                project.ok("gc")
                assert_nothing_is_left(project)
        return self

    def surroundings(self):
        return contextlib.nullcontext()

    def disturb(self, words, undisturbed):
        """Runs the command by `attempt` as often as it likes. It is then run once more, in peace."""

    def attempt(self, words, *blow):
        project, before = self.project, Records.of(self.project)
        if words[0] == "cycle" and project.events("CycleEnded"):
            words = ["run", "--cycles", 1, "--no-early-stop"]  # `cycle` would begin a second one
        elif words[0] == "run":
            words = [*words, "--workers", self.random.choice([1, 1, 2])]
        # A server for each, so that a dead command's last request is not put down to the next.
        with ModelServer() as server:
            server.script = [marked_reply]
            os.environ["OPENAI_BASE_URL"] = server.url
            life = live(project, words, *blow)
        after, self.requests = Records.of(project), server.requests
        before.assert_kept_in(after)
        if self.calm:
            before.assert_not_bought_again(server.requests, self.needed)
        # Collecting a long job is the same look at the holdout, and not another.
        looks = life.said.count("on the holdout\n") * (self.script.proposer != "long jobs")
        assert len(after.charges) - len(before.charges) >= looks, "a holdout run was free"
        assert "Traceback" not in life.said and "fault in goalrun" not in life.said, life.said
        self.landed = after.place_since(before)
        return life

    def note(self, words, **more):
        script = self.script
        where = {"sandbox": script.sandbox, "proposer": script.proposer, "command": words[0]}
        self.blows.append(where | {"landed": self.landed} | more)

    def _step(self, place, words):
        if words[0] == "cycle":
            self.project.edit(calls_solution("3 * x * x"))
        if self.calm:
            self.disturb(words, self.calm.lives[place])
        self.lives.append(life := self.attempt(words))
        assert life.code == (words[0] == "accept"), life.said  # the holdout misses the bar
        self.histories.append(history_of(self.project))
        if self.calm:
            assert_same_history(self.histories[place], self.calm.histories[place])
            found = self.project.goalrun("verify", "--no-scoring")
            assert found.code == 0, found.out
