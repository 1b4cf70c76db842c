"""Runs a command and sends it SIGKILL, or strikes some other blow, at a chosen point.

Each is forked from a process that has done the imports, so no kill is wasted on Python's start-up.
"""

import gc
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
    + "pytest scipy.optimize scipy.stats jsonschema httpcore2 truststore".split()
)
_CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.truncate", "os.chmod", "subprocess.Popen")
_PATIENCE = 300


@dataclass(frozen=True)
class Progress:
    """How far a command has got, by three measures. A kill comes at the first that is reached."""

    seconds: float | None = None
    journal_bytes: float | None = None
    file_changes: float | None = None  # reaches windows far too narrow for a clock to hit

    def reaches(self, point):
        """By which measure, if any."""
        wanted = reversed(vars(point).items())
        return next(
            (name for name, it in wanted if it is not None and getattr(self, name) > it), None
        )


@dataclass(frozen=True)
class Life:
    code: int
    said: str
    progress: Progress

    @property
    def was_killed(self):
        return self.code == -signal.SIGKILL


def live(project, words, until=None, strike=None, once=""):
    """File changes are counted `once` the journal holds that text.

    `strike` is done at that point in place of the kill, again and again while it returns False.
    """
    until, log = until or Progress(), project.base / "output"
    changes, before = _FORKS.RawValue("i"), _size(project.journal)
    arguments = (project.root, list(map(str, words)), dict(os.environ), log, changes, until, once)
    log.write_text("")
    command = _FORKS.Process(target=_command, args=arguments)
    command.start()
    began, is_struck = time.monotonic(), False

    def progress():
        return Progress(time.monotonic() - began, _size(project.journal) - before, changes.value)

    try:
        while command.is_alive():
            now = progress()
            assert now.seconds < _PATIENCE, f"{words} hangs:\n{log.read_text()}"
            if not is_struck and now.reaches(until):
                is_struck = (strike or command.kill)() is not False
            command.join(0.002)
    finally:
        command.kill()
        command.join()
    return Life(command.exitcode, log.read_text(), progress())


def _size(path):
    return path.stat().st_size if path.exists() else 0


def _command(root, words, environment, log, changes, until, once):
    def count(event, details):
        is_change = event in _CHANGES or (
            event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        )
        # Every trial rewrites its stage, which would leave few kills for the files that last.
        is_lasting = os.path.isabs(path := str(details and details[0])) and "/stages/" not in path
        if (
            is_change
            and is_lasting
            and (not once or (journal.exists() and once in journal.read_text()))
        ):
            changes.value += 1
            if until.file_changes is not None and changes.value > until.file_changes:
                os.kill(os.getpid(), signal.SIGKILL)

    journal = root / ".goalrun/journal.jsonl"
    gc.freeze()  # a collection would copy every page that it has inherited
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(root)
    with Path(log).open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    sys.addaudithook(count)
    sys.exit(run(words))
