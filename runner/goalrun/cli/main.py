"""The entry point: one command in, one result and exit code out."""

import errno
import gc
import importlib
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from goalrun import __version__
from goalrun.cli.arguments import parser
from goalrun.cli.output import Progress, Result, abandon, as_json, tell
from goalrun.errors import EnvironmentFaultError, GoalrunError, disk_is_full
from goalrun.text import printable

_INTERRUPTED = 130

# Each command's module is imported only when it runs, which keeps the light ones quick.
_MODULES = {
    "init": "init",
    "check": "check",
    "report": "report",
    "verify": "reproduce",
    "replay": "reproduce",
    "export": "reproduce",
    "show": "trials",
    "diff": "trials",
    "log": "trials",
    "doctor": "doctor",
    "gc": "gc",
    "completion": "completion",
    "status": "queries",
    "sql": "queries",
    "brief": "queries",
    "seal": "files",
    "restore": "files",
    "score": "cycles",
    "start": "cycles",
    "epoch": "cycles",
    "cycle": "cycles",
    "run": "cycles",
    "accept": "cycles",
    "approve": "answers",
    "reject": "answers",
    "steer": "steering",
    "stop": "steering",
    "logs": "steering",
    "versions": "discoveries",
    "certify": "certify",
    "compare": "compare",
    "elites": "discoveries",
    "traces": "discoveries",
    "ui": "services",
    "image": "services",
}


_was_interrupted = threading.Event()


def _interrupt(*_: object) -> NoReturn:
    # Remembered, because a library that is being imported turns it into an ImportError.
    _was_interrupted.set()
    raise KeyboardInterrupt


def main() -> NoReturn:
    gc.set_threshold(20_000)  # imports and syntax trees make many objects, and few are garbage
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _interrupt)
    for name in ("stdout", "stderr"):
        setattr(sys, name, stream := getattr(sys, name) or open(os.devnull, "w"))  # noqa: SIM115
        stream.reconfigure(errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as in `goalrun check | head`
        abandon(sys.stdout)
        status = 128 + signal.SIGPIPE
    except OSError as error:
        abandon(sys.stdout)
        tell(f"The command has ended, but its result cannot be printed: {error.strerror}.\n")
        status = EnvironmentFaultError.exit_code
    if sys.argv[1:2] in (["check"], ["status"]):
        gc.freeze()  # they have nothing to close, and the last collection is a tenth of their time
    sys.exit(status)


def run(words: Sequence[str]) -> int:
    logger, progress = logging.getLogger("goalrun"), Progress()
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.addHandler(progress)
    try:
        result, complaint = dispatch(words), None
    except (Exception, KeyboardInterrupt) as error:
        result = _failure(error)
        complaint = result.text
        if result.exit_code in (2, 3, 5) and (path := _save_log(words, progress, error)):
            complaint += f"\nThis command's log is {path}"
    finally:
        progress.clear()
        logger.removeHandler(progress)
    if complaint:
        tell(f"{printable(complaint)}\n")
    if "--json" in words:
        print(as_json(result.data))
    elif result.text and not complaint:
        print(printable(result.text))
    return result.exit_code


def dispatch(words: Sequence[str]) -> Result:
    grammar = parser()
    arguments = grammar.parse_args(words)
    if arguments.version:
        return Result({"version": __version__}, f"goalrun {__version__}")
    if not arguments.command:
        grammar.error("name a command")
    module = importlib.import_module(f"goalrun.cli.{_MODULES[arguments.command]}")
    result: Result = getattr(module, arguments.command)(arguments)
    return result


def _save_log(words: Sequence[str], progress: Progress, error: BaseException) -> Path | None:
    """Only once the command has got as far as doing something."""
    root = Path(words[1]) if words[:1] == ["-C"] and words[1:] else Path()
    path = root / ".goalrun/last-error.log"
    if not progress.recent and isinstance(error, GoalrunError):
        return None
    # The scorer's own words, which may quote answers, are for the terminal and the vault alone.
    ending = "".join(traceback.format_tb(error.__traceback__)) + str(error).partition("\n")[0]
    try:
        path.unlink(missing_ok=True)  # it may be a link
        path.write_text(printable("\n".join([*progress.recent, ending, ""])), encoding="utf-8")
    except OSError:  # there is no campaign here, or the disk is the fault
        return None
    return path


def _failure(error: BaseException) -> Result:
    if isinstance(error, KeyboardInterrupt) or _was_interrupted.is_set():
        message = "Interrupted. Nothing recorded is lost: run the same command to resume."
        return Result({"error": message}, message, _INTERRUPTED)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        error = disk_is_full(error.filename)
    elif isinstance(error, OSError):
        error = EnvironmentFaultError(f"{error}. Mend that, then run the same command to resume.")
    elif not isinstance(error, GoalrunError):
        # Python's own exit code, 1, would read as "measured and short".
        traceback.print_exception(error)
        error = EnvironmentFaultError("That is a fault in goalrun. Nothing recorded is lost.")
    return Result({"error": str(error), **error.details}, str(error), error.exit_code)
