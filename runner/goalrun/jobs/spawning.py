"""Starting a job's keeper on this machine."""

import subprocess
import sys

from goalrun.jobs.folder import JobFolder
from goalrun.presence import marked

STOPPED = 143  # the status of a keeper that was told to end


def keeper_command(job: JobFolder) -> list[str]:
    return [sys.executable, "-P", "-m", "goalrun.jobs.keeper", str(job.path)]


def spawn_keeper(job: JobFolder, *held: int) -> subprocess.Popen[bytes]:
    # The keeper inherits the mark, so at no moment is the job alive and unmarked.
    with marked(job.mark) as mark, (job.path / "errors").open("wb") as errors:
        return subprocess.Popen(
            [*keeper_command(job), str(mark)],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=errors,
            stderr=errors,
            pass_fds=[mark, *held],
            start_new_session=True,
        )
