"""The command line's grammar."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from goalrun.errors import UsageError

SEARCHES = ("adaptive", "local", "islands", "tree", "sampling")
MEMORIES = ("none", "recent", "reflections", "concepts")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _at_least(least: float, kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} must be {least:g} or more")
        return kind(text)

    return number


def _text(value: str) -> str:
    return value.encode(errors="replace").decode().strip()


def _shared_options() -> _Parser:
    # Suppressed defaults let these stand before or after the command.
    options = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    options.add_argument("--json", action="store_true", help="print one JSON value")
    options.add_argument("--sandbox", choices=["docker", "bubblewrap"])
    return options


def _scoring_options() -> _Parser:
    options = _Parser(add_help=False)
    add = options.add_argument
    add("--on", metavar="PLACE", type=_text, help="here, ssh://HOST, slurm[:PARTITION] or ray")
    add("--gpus", metavar="IDS", type=_text, help="those that may be used, such as 0,2")
    add(
        "--scoring-model", metavar="NAME", type=_text, help="for a solution or judge that calls one"
    )
    add("--max-tokens", metavar="N", type=_at_least(1, int), help="cap the campaign's tokens")
    add("--max-cost", metavar="USD", type=_at_least(1e-9, float), help="cap the campaign's cost")
    add("--input-price", metavar="USD", type=_at_least(0, float), help="per million tokens")
    add("--output-price", metavar="USD", type=_at_least(0, float), help="per million tokens")
    return options


def _search_options() -> _Parser:
    options = _Parser(add_help=False, parents=[_scoring_options()])
    add = options.add_argument
    add(
        "--model",
        metavar="NAME",
        type=_text,
        action="append",
        help="let it propose; may be repeated",
    )
    add("--seed", metavar="N", type=int, help="seed the search (default 0)")
    add("--workers", metavar="N", type=_at_least(1, int), help="trials scored at once")
    add("--in-flight", metavar="N", type=_at_least(1, int), help="model calls at once")
    add("--batch", metavar="N", type=_at_least(1, int), help="proposals in a cycle of a search")
    add("--search", choices=SEARCHES, help="how parents are chosen")
    add("--memory", choices=MEMORIES, help="what a proposer hears of earlier trials")
    add("--reflector", metavar="NAME", type=_text, help="the model that reflects")
    add(
        "--black-box", action="store_true", default=None, help="keep the problem's name from models"
    )
    add(
        "--no-tuning",
        dest="tuning",
        action="store_false",
        default=None,
        help="do not tune constants",
    )
    add("--temperature", metavar="T", type=_at_least(0, float))
    add(
        "--agent",
        metavar="COMMAND",
        type=_text,
        help="let it propose, in a sandbox; or mini-swe-agent",
    )
    add("--confirm", action="store_true", default=None, help="ask before anything is kept")
    return options


def _share(text: str) -> float:
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= value < 1:
        raise argparse.ArgumentTypeError(f"{text} must be from 0 up to 1, as in 0.3")
    return value


def _init_options() -> _Parser:
    options = _Parser(add_help=False)
    add = options.add_argument
    add("folder", nargs="?", default=".", metavar="DIR")
    add(
        "--template",
        metavar="NAME",
        help="an example; in an empty folder, leave it out to list them",
    )
    add(
        "--from",
        dest="source",
        metavar="PATH",
        help="an OpenEvolve or ShinkaEvolve task, or a brief",
    )
    add("--config", metavar="FILE", help="the task's settings")
    add("--solution", metavar="PATH", action="append", help="the file or folder that may change")
    add("--tests", metavar="PATH", help="score by these pytest tests")
    add("--score", metavar="COMMAND", type=_text, help="score by a command of your own")
    add("--run", metavar="COMMAND", type=_text, help="how the solution is started")
    add("--cases", metavar="PATH", help="split these into dev and a holdout")
    add(
        "--answers",
        metavar="PATTERN",
        action="append",
        help="the files or field with the answers, or none",
    )
    add("--holdout", metavar="SHARE", type=_share, default=0.3, help="of the cases (default 0.3)")
    add(
        "--shared",
        metavar="PATH",
        action="append",
        default=[],
        help="another file that the solution needs",
    )
    add("--minimise", action="store_true", help="a lower score is better")
    add("--no-wall", action="store_true", help="let the scorer run the solution itself")
    return options


def parser() -> argparse.ArgumentParser:
    shared, scoring, search = _shared_options(), _scoring_options(), _search_options()
    top = _Parser(
        "goalrun",
        description="Runs the campaign in the current folder, and enforces its goal.md.",
        parents=[shared],
        allow_abbrev=False,
    )
    top.add_argument("--version", action="store_true", help="print the version")
    top.add_argument(
        "-C", dest="root", metavar="DIR", type=Path, default=Path(), help="work as if in DIR"
    )
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, does: str, *more: _Parser) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=does, description=does, parents=[shared, *more], allow_abbrev=False
        )

    command(
        "init",
        "start a campaign: in a repository, from a task, or from a template",
        _init_options(),
    )
    command("doctor", "check the sandboxes, the GPUs and the model's server", search)
    command("completion", "print a shell's completion script").add_argument(
        "shell", choices=["bash", "zsh", "fish"]
    )
    command("check", "validate goal.md and list what is enforced")
    seal = command("seal", "copy answers or a hidden split into the vault")
    seal.add_argument("split", choices=["dev", "probe", "holdout"])
    seal.add_argument("--inputs", metavar="DIR")
    seal.add_argument("--answers", metavar="DIR")
    score = command("score", "score the working solution on dev, and keep nothing", scoring)
    score.add_argument("--slice", metavar="TEXT", type=_text, help="a part of dev, for debugging")
    command("start", "freeze the campaign and score the baseline", scoring)
    command("brief", "say what the next cycle must attempt")
    cycle = command("cycle", "run one cycle: your edit, or else the proposer's", search)
    cycle.add_argument(
        "-m", "--message", metavar="TEXT", type=_text, help="what you changed and why"
    )
    cycle.add_argument("--next", metavar="TEXT", type=_text, help="what you would try next")
    cycle.add_argument("--expect", metavar="TEXT", type=_text, help="what would count as success")
    run = command("run", "run cycles until a stop or a cap; run it again to resume", search)
    run.add_argument("--cycles", metavar="N", type=_at_least(0, int), help="the campaign's total")
    run.add_argument("--trials", metavar="N", type=_at_least(0, int), help="the campaign's total")
    run.add_argument(
        "--no-early-stop",
        action="store_true",
        help="use the whole cap: ignore the bar, saturation and the spiral, and spend no holdout call",
    )
    command(
        "accept", "spend one holdout call on the incumbent, and judge it against the bar", scoring
    )
    for name, does in (("approve", "say yes to"), ("reject", "say no to")):
        answer = command(name, f"{does} the question that is waiting", search)
        answer.add_argument("hash", nargs="?", type=_text, help="of what you were shown")
        answer.add_argument("-m", "--message", metavar="TEXT", type=_text, default="", help="why")
    command("steer", "lead the next cycle, and only that").add_argument("text", type=_text)
    logs = command("logs", "print the latest job's or agent's output")
    logs.add_argument("-f", "--follow", action="store_true", help="and what comes after it")
    stop = command("stop", "stop the running command, and say which jobs go on")
    stop.add_argument("--cancel", action="store_true", help="end those too")
    certify = command(
        "certify", "check the incumbent independently, and say what is certified", scoring
    )
    certify.add_argument(
        "--fresh", action="store_true", help="also on new hidden data; costs a holdout call"
    )
    compare = command("compare", "run configurations over several seeds at one budget", search)
    compare.add_argument("configurations", nargs="*", metavar="SETTING=VALUE,…", type=_text)
    compare.add_argument(
        "--trials", metavar="N", type=_at_least(1, int), required=True, help="for each run"
    )
    compare.add_argument(
        "--seeds", metavar="N", type=_at_least(2, int), default=5, help="default 5"
    )
    command("elites", "list the solutions that were kept, by label")
    versions = command("versions", "write the kept solutions and their scores to a new folder")
    versions.add_argument("--out", metavar="DIR", required=True)
    traces = command("traces", "write a model's successful dev exchanges as chat JSON Lines")
    traces.add_argument("--out", metavar="FILE", required=True)
    command("status", "say where the campaign stands")
    sql = command("sql", "query the results")
    sql.add_argument("query", type=_text)
    sql.add_argument(
        "--csv", action="store_true", help="print CSV that a spreadsheet can safely open"
    )
    for name, does in (("show", "all about"), ("diff", "the change in"), ("log", "the output of")):
        one = command(name, f"print {does} a trial")
        usual = "last" if name == "log" else "best"
        one.add_argument(
            "trial", nargs="?", default=usual, help=f"a number, label or hash (default: {usual})"
        )
        if name == "diff":
            one.add_argument("against", nargs="?", help="default: its parent")
    report = command("report", "write one HTML page: what happened, and whether to believe it")
    report.add_argument("--out", metavar="FILE", help="default: .goalrun/report.html")
    verify = command("verify", "check the record, and score the kept solutions again", scoring)
    verify.add_argument(
        "bundle", nargs="?", metavar="BUNDLE", help="from `export`; default: this campaign"
    )
    verify.add_argument(
        "--no-scoring", action="store_true", help="check only the chain and the hashes"
    )
    command("replay", "run the campaign again from its recorded replies, with no model", scoring)
    export = command("export", "write one bundle that verifies on another machine")
    export.add_argument("--out", metavar="FILE", help="default: NAME.goalrun.zip")
    restore = command("restore", "put a stored solution in the working tree")
    restore.add_argument(
        "name", nargs="?", metavar="TRIAL_LABEL_OR_HASH", help="default: the last lost edit"
    )
    restore.add_argument("--list", action="store_true", help="list the edits that were put aside")
    epoch = command("epoch", "freeze the campaign again after a deliberate change", scoring)
    epoch.add_argument("-m", "--reason", metavar="TEXT", type=_text, required=True)
    epoch.add_argument(
        "--from-working",
        action="store_true",
        help="begin from the working solution, not the incumbent",
    )
    command("gc", "remove what killed commands have left, and copies that nothing uses")
    command("ui", "serve the MLflow UI").add_argument("--port", type=_at_least(1, int))
    image = command("image", "build the default image")
    image.add_argument("--cuda", action="store_true", help="the one for GPU jobs")
    return top
