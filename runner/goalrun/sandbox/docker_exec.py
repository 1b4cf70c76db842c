"""For an image without Python: a new container for each job, driven by `docker exec`."""

import contextlib
import io
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import docker

from goalrun.errors import UsageError
from goalrun.sandbox import outputs
from goalrun.sandbox.base import (
    LOG_TAIL,
    MAX_OUT_FILES,
    Job,
    Layout,
    LimitName,
    Outcome,
    SandboxLostError,
)


class ExecSandbox:
    reusable = True

    def __init__(
        self,
        api: docker.APIClient,
        layout: Layout,
        container: Callable[[], contextlib.AbstractContextManager[str]],
        engine_faults: Callable[[], contextlib.AbstractContextManager[None]],
    ) -> None:
        self._api = api
        self._layout = layout
        self._container = container
        self._engine_faults = engine_faults
        self._job: Job | None = None
        self._stop = threading.Event()
        self._interrupted = False

    def wait_until_ready(self) -> None:
        pass

    def begin(self, job: Job) -> None:
        if job.kind != "command" or job.linked or self._layout.outlet:
            raise UsageError(
                "This image has no python3, so it can only run the files contract, with no model. "
                "Add Python 3.9 or later to the image."
            )
        self._job = job

    def finish(self, out: Path | None = None) -> Outcome:
        assert self._job
        with self._engine_faults(), self._container() as container:
            started = time.monotonic()
            status, limit, stdout, stderr = self._run(container, self._job)
            seconds = time.monotonic() - started
            if self._interrupted:
                raise SandboxLostError("The sandbox was interrupted.")
            problem = None
            if status == 0 and not limit and self._job.collect and out:
                problem = self._collect(container, out)
        return Outcome(status, limit, problem, stdout, stderr, seconds)

    def interrupt(self) -> None:
        self._interrupted = True
        self._stop.set()

    def close(self) -> None:
        pass

    def _exec(self, container: str, script: str, job: Job | None = None) -> tuple[str, Any]:
        environment = dict(job.env) if job else None
        created = self._api.exec_create(container, ["sh", "-c", script], environment=environment)
        return created["Id"], self._api.exec_start(created["Id"], stream=True, demux=True)

    def _run(self, container: str, job: Job) -> tuple[int, LimitName | None, bytes, bytes]:
        passed: list[LimitName] = []
        self._stop = stop = threading.Event()

        def kill_when_due() -> None:
            if not stop.wait(job.seconds):
                passed.append("seconds")
            if passed or self._interrupted:
                with contextlib.suppress(OSError):
                    self._api.kill(container)

        watchdog = threading.Thread(target=kill_when_due)
        watchdog.start()
        stdout, stderr, total = bytearray(), bytearray(), 0
        try:
            # Children would hold the output open, so they end with the command.
            script = f"(\n{job.target}\n); status=$?; kill -9 -1 2>/dev/null; exit $status"
            handle, chunks = self._exec(container, script, job)
            for printed, logged in chunks:
                total += len(printed or logged)
                if self._layout.on_output:
                    self._layout.on_output(printed or logged)
                stdout += printed or b""
                stderr += logged or b""
                del stdout[: -self._layout.keep_stdout], stderr[:-LOG_TAIL]
                if total > self._layout.limits.output:
                    passed.append("output")
                    break
        finally:
            stop.set()
            watchdog.join()
        if passed or self._interrupted:
            return -9, next(iter(passed), None), bytes(stdout), bytes(stderr)
        while (state := self._api.exec_inspect(handle))["Running"]:
            time.sleep(0.01)
        return state["ExitCode"], None, bytes(stdout), bytes(stderr)

    def _collect(self, container: str, out: Path) -> str | None:
        handle, chunks = self._exec(container, "kill -9 -1 2>/dev/null; tar -c -f - -C out .")
        archive = io.BytesIO()
        for printed, _ in chunks:
            archive.write(printed or b"")
            if archive.tell() > self._layout.limits.disk + MAX_OUT_FILES * 1024:
                return "the files in out/ add up to more than limits.disk"
        if self._api.exec_inspect(handle)["ExitCode"]:
            return "out/ cannot be read with the image's tar"
        archive.seek(0)
        return next(outputs.unpack(archive, out), None)
