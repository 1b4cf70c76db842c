"""What an agent may ask of the runner: a dev score, and a hearing for its hypothesis and its edit.

It answers on other threads, and trusts nothing that it is sent.
"""

import posixpath
import threading
from collections.abc import Callable
from pathlib import PurePosixPath

import msgspec

from goalrun.proposers.base import DeclinedError
from goalrun.sandbox.outlet import Answer, Outlet, Request, as_json, refusal
from goalrun.scoring.measurement import Failure
from goalrun.scoring.score_line import Score
from goalrun.storage.snapshots import File, Snapshot
from goalrun.storage.trees import is_litter, is_within
from goalrun.storage.worktree import MAX_BYTES, MAX_FILES, MAX_PATH
from goalrun.text import one_line, printable

_LONGEST_NAME = 200  # bytes


class _Message(msgspec.Struct):
    text: str = ""
    expect: str | None = None
    next: str | None = None
    slice: str | None = None
    changed: dict[str, File] = {}
    removed: list[str] = []


class _BadEditError(Exception):
    pass


class Counter:
    def __init__(
        self,
        parent: Snapshot,
        solution: str,
        score: Callable[[Snapshot, str | None], Score | Failure],
        relay: Outlet | None,
    ) -> None:
        self._parent = parent
        self._solution = solution
        self._score = score
        self._relay = relay
        self._scoring = threading.Lock()
        self._is_closed = False
        self.edit: Snapshot | None = None
        self.hypothesis = self.criteria = self.next_hypothesis = ""
        self.declined: DeclinedError | None = None
        self.fault: Exception | None = None

    def __call__(self, request: Request) -> Answer:
        if request.path.startswith("/goalrun/"):
            return self._answer(request.path.removeprefix("/goalrun/"), request.body)
        return (
            self._relay(request)
            if self._relay
            else refusal(403, "No model is named for the agent.")
        )

    def close(self) -> None:
        """Waits for a score that is under way."""
        self._is_closed = True
        with self._scoring:
            pass

    def _answer(self, name: str, body: bytes) -> Answer:
        try:
            message = msgspec.json.decode(body, type=_Message)
            if name == "propose":
                said = (
                    one_line(it or "", 500) for it in (message.text, message.expect, message.next)
                )
                self.hypothesis, self.criteria, self.next_hypothesis = said
                self.declined = None
            if name in ("score", "propose", "edit"):
                # Each brings the edit so far, in case the sandbox is ended before the last.
                self.edit = self._applied(message)
                if name == "score":
                    yield from self._scored(self.edit, message.slice and one_line(message.slice))
                    return
            elif name in ("blocked", "wait"):
                reason = one_line(message.text, 500) or "no reason was given"
                self.declined = DeclinedError("wait" if name == "wait" else "blocked", reason)
            else:
                raise _BadEditError("There is no such command.")
        except (ValueError, RecursionError, msgspec.DecodeError, _BadEditError) as error:
            yield from refusal(400, one_line(str(error)))
        else:
            yield from as_json({"recorded": name})

    def _scored(self, solution: Snapshot, part: str | None) -> Answer:
        result: Score | Failure = Failure(
            "scoring has broken down, and this run will not be counted"
        )
        with self._scoring:
            try:
                if not self.fault and not self._is_closed:
                    result = self._score(solution, part)
            except Exception as error:  # raised again once the agent has ended
                self.fault = error
        if isinstance(result, Failure):
            return refusal(400, f"No score: {result.reason}")
        # A case's own score would be a way to learn its answer.
        return as_json(msgspec.to_builtins(msgspec.structs.replace(result, cases=None)))

    def _applied(self, message: _Message) -> Snapshot:
        removed = set(message.removed)
        files = {path: it for path, it in self._parent.files.items() if path not in removed}
        for path, file in message.changed.items():
            names = path.split("/")
            is_plain = printable(path) == path == posixpath.normpath(path) and "\n" not in path
            is_short = len(path.encode()) <= MAX_PATH and all(
                len(it.encode()) <= _LONGEST_NAME for it in names
            )
            if not (is_plain and is_short and is_within(path, self._solution)):
                raise _BadEditError(f"{path!a} is not a plain name in {self._solution}.")
            if not any(map(is_litter, names)) and ".git" not in map(str.lower, names):
                files[path] = file
        if len(files) > MAX_FILES or sum(len(it.data) for it in files.values()) > MAX_BYTES:
            raise _BadEditError("The solution has too many files or bytes.")
        if any(str(folder) in files for path in files for folder in PurePosixPath(path).parents):
            raise _BadEditError("One name is both a file and a folder.")
        return Snapshot(files)
