"""A campaign whose commands an ordinary user runs, and a way to hold its solution in mid-run."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from hosts import CONTROLLER, UID, VARIABLES, hand_over
from support.project import Project, Reply, processes_naming, wait_for


class UsersProject(Project):
    """All share one vault, so that the image is unpacked once."""

    def __init__(self, on):
        os.environ["GOALRUN_VAULT"] = str(CONTROLLER / "vault")
        super().__init__(Path(tempfile.mkdtemp(dir=CONTROLLER)))
        self.variables, self.commands = {"GOALRUN_ON": on}, []

    def spawn(self, *words):
        hand_over(self.base)
        own = {
            name: it for name, it in os.environ.items() if name.startswith(("GOALRUN", "OPENAI"))
        }
        running = subprocess.Popen(
            [sys.executable, "-m", "goalrun", *map(str, words)],
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=VARIABLES | own | self.variables,
            user=UID,
            group=UID,
            extra_groups=[os.stat("/var/run/docker.sock").st_gid],
            start_new_session=True,
        )
        self.commands.append(running)
        return running

    def goalrun(self, *words):
        running = self.spawn(*words)
        out, err = running.communicate(timeout=300)
        return Reply(running.returncode, out, err)


class Gate:
    """A solution that includes `code` waits in each run until it is let through."""

    def __init__(self):
        self._mark = str(10**9 + secrets.randbelow(10**9))
        self.code = f"import subprocess; subprocess.run(['sleep', '{self._mark}'])\n"
        self.seen = set()

    def waiting(self):
        found = set(processes_naming(f"sleep\0{self._mark}"))
        self.seen |= found
        return found

    def next_run(self, running):
        """The process that holds it up."""
        before = set(self.seen)

        def new():
            assert running.poll() is None, running.communicate()
            return self.waiting() - before

        return wait_for(new, 120).pop()

    def let_through(self, running):
        """Every run, until the command ends."""

        def has_ended():
            for pid in self.waiting():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return running.poll() is not None

        wait_for(has_ended, 120)
        out, err = running.communicate()
        return Reply(running.returncode, out, err)
