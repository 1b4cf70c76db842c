"""Runs a command and sends it SIGKILL at a chosen point.

Each is forked from a process that has done the imports, so no kill is wasted on Python's start-up.
"""

import multiprocessing
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from goalrun.cli.main import run

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        f"goalrun.{name}"
        for name in (
            "cli.main cli.cycles goal.load jobs.detached memory.reflector proposers.model "
            "records.results sandbox.bubblewrap sandbox.images tuning.tuner"
        ).split()
    ]
    + ["pytest", "scipy.optimize", "scipy.stats"]
)
_CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.truncate", "os.chmod", "subprocess.Popen")
_PATIENCE = 300


@dataclass(frozen=True)
class Progress:
    """How far a command has got, by three measures. As a point to kill it at, one is given."""

    seconds: float | None = None
    journal_bytes: float | None = None
    file_changes: float | None = None  # reaches windows far too narrow for a clock to hit


@dataclass(frozen=True)
class Life:
    code: int
    said: str
    progress: Progress

    @property
    def was_killed(self):
        return self.code == -signal.SIGKILL


def live(project, words, until=None):
    until, log = until or Progress(), project.base / "output"
    changes, before = _FORKS.RawValue("i"), _size(project.journal)
    arguments = (project.root, list(map(str, words)), dict(os.environ), log, changes, until)
    log.write_text("")
    command = _FORKS.Process(target=_command, args=arguments)
    command.start()
    began = time.monotonic()

    def progress():
        return Progress(time.monotonic() - began, _size(project.journal) - before, changes.value)

    try:
        while command.is_alive() and not _has_reached(now := progress(), until):
            assert now.seconds < _PATIENCE, f"{words} hangs:\n{log.read_text()}"
            command.join(0.002)
    finally:
        command.kill()
        command.join()
    return Life(command.exitcode, log.read_text(), progress())


def _has_reached(now, point):
    pairs = ((now.seconds, point.seconds), (now.journal_bytes, point.journal_bytes))
    return any(wanted is not None and value >= wanted for value, wanted in pairs)


def _size(path):
    return path.stat().st_size if path.exists() else 0


def _command(root, words, environment, log, changes, until):
    def count(event, details):
        is_change = event in _CHANGES or (
            event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        )
        # Every trial rewrites its stage, which would leave few kills for the files that last.
        is_lasting = os.path.isabs(path := str(details and details[0])) and "/stages/" not in path
        if is_change and is_lasting:
            changes.value += 1
            if until.file_changes is not None and changes.value > until.file_changes:
                os.kill(os.getpid(), signal.SIGKILL)

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(root)
    with Path(log).open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    sys.addaudithook(count)
    sys.exit(run(words))
