"""A commit for each kept solution, on a git branch of its own.

Only that branch's ref and new objects are written: never HEAD, the index or a working file.
"""

import re
import subprocess

from goalrun.campaign import Campaign
from goalrun.records.describe import score_in_words
from goalrun.records.history import Cycle
from goalrun.text import one_line

_TRAILER = "Goalrun-Cycle:"


class Branch:
    def __init__(self, campaign: Campaign, name: str) -> None:
        self._campaign = campaign
        self._ref = f"refs/heads/{name}"
        self._seen = 0

    def catch_up(self) -> None:
        """Raises OSError, like any other record that is behind."""
        history = self._campaign.history
        if len(history.kept_cycles) > self._seen:
            self._commit_missing()
        self._seen = len(history.kept_cycles)

    def _commit_missing(self) -> None:
        history = self._campaign.history
        assert history.opened
        self._git("check-ref-format", self._ref, why=f"{self._ref} is not a name that git allows")
        prefix = self._git("rev-parse", "--show-prefix").removesuffix("\n")
        if f"branch {self._ref}" in self._git("worktree", "list", "--porcelain").splitlines():
            raise OSError("it is checked out; switch to another branch")
        tip, mark = self._resolved(self._ref), f"{_TRAILER} {history.opened.history[:12]}"
        messages = self._git("log", "--format=%B", f"--grep=^{_TRAILER}", tip, "--") if tip else ""
        if tip and not messages:
            raise OSError("it has someone else's commits only; name a new branch")
        done = max(map(int, re.findall(rf"^{mark} (\d+)$", messages, re.MULTILINE)), default=-1)
        parent, stream = tip or self._resolved("HEAD"), b""
        for number in history.kept_cycles:
            if number > done:
                stream += self._commit(
                    history.cycles[number], prefix, mark, "" if stream else parent
                )
        if stream:
            self._git("fast-import", "--quiet", stream=stream)

    def _commit(self, cycle: Cycle, prefix: str, mark: str, parent: str) -> bytes:
        campaign, trial = self._campaign, cycle.after
        score = score_in_words(trial.line, campaign.history.epoch_of(cycle).wall)
        subject = f"Cycle {cycle.number}: {one_line(trial.hypothesis, 60)}"
        message = f"{subject}\n\nDev: {score}\n\n{mark} {cycle.number}\n"
        parts = [
            f"commit {self._ref}\ncommitter goalrun <> {int(cycle.ended or 0)} +0000\n".encode(),
            _data(message.encode()),
            f"from {parent}\n".encode() if parent else b"",
            b"D " + _quoted(prefix + campaign.goal.solution),
        ]
        for path, file in campaign.solution_of(trial).files.items():
            mode = b"100755" if file.kind == "executable" else b"100644"
            parts += [b"M " + mode + b" inline " + _quoted(prefix + path), _data(file.data)]
        return b"".join(parts)

    def _resolved(self, name: str) -> str:
        return self._git("rev-parse", "--revs-only", name).strip()

    def _git(self, *words: str, stream: bytes = b"", why: str = "") -> str:
        done = subprocess.run(
            ["git", *words], cwd=self._campaign.root, input=stream, capture_output=True
        )
        if done.returncode:
            raise OSError(why or one_line(done.stderr.decode(errors="replace")))
        return done.stdout.decode(errors="surrogateescape")


def _data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


def _quoted(path: str) -> bytes:
    return b'"%b"\n' % b"".join(b"\\%03o" % byte for byte in path.encode(errors="surrogateescape"))
