"""Each run as one Slurm job, whose folder the nodes share. The scheduler says how it went."""

import getpass
import math
import os
import re
import secrets
import shlex
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from goalrun.errors import EnvironmentFaultError, UsageError
from goalrun.goal.model import LONG_SECONDS, Goal
from goalrun.jobs.folder import KEEPING, QUEUED, STARTING, JobFolder, Ticket, tail_of
from goalrun.jobs.order import Order, Receipt, read, write
from goalrun.jobs.spawning import STOPPED, keeper_command
from goalrun.placement.target import Target
from goalrun.records.events import Ran
from goalrun.sandbox.gpus import Wanted
from goalrun.scoring.measurement import PASSED_LIMIT, Failure
from goalrun.scoring.sides import is_linked
from goalrun.settings import SlurmSettings
from goalrun.text import one_line

_SETTING_UP_SECONDS, _KEEPER_MEMORY = 600, 512 * 2**20
_ANSWER_SECONDS = 120
_SHARED_DISK_LAG = 60  # NFS may take this long to show a new file
_ENDED = "COMPLETED FAILED CANCELLED TIMEOUT OUT_OF_MEMORY PREEMPTED NODE_FAIL BOOT_FAIL DEADLINE".split()
_LIMITS = {"TIMEOUT": "seconds", "OUT_OF_MEMORY": "memory"}
# What slurmstepd writes to a job's stderr, which outlasts the scheduler's memory of it.
_LAST_WORDS = {
    "TIMEOUT": "DUE TO TIME LIMIT",
    "OUT_OF_MEMORY": "oom.kill event|[Ee]xceeded (job )?memory limit",
    "PREEMPTED": "DUE TO PREEMPTION",
    "NODE_FAIL": "DUE TO NODE FAILURE",
    "CANCELLED": "CANCELLED AT",
}
_NEEDED = (
    r"PATH|LD_LIBRARY_PATH|PYTHONPATH|HOME|USER|LANG|KRB5CCNAME|SLURM_CONF\w*"
    r"|SBATCH_(ACCOUNT|PARTITION|QOS)"
)
_FOR_A_MODEL = r"(?i:(https?|no)_proxy)|SSL_CERT_\w+"


def minutes_of(limit: str | int) -> float:
    """In any of Slurm's spellings."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?", str(limit).strip())
    if not match:
        raise UsageError(f"`slurm.time` is {limit!r}. Write minutes, HH:MM:SS or DAYS-HH:MM.")
    days, first, second, third = (int(it or 0) for it in match.groups())
    if match[1] or match[4]:
        return days * 1440 + first * 60 + second + third / 60
    return first + second / 60


def exit_code_of(shown: str) -> int:
    """Negative for a signal. squeue gives a wait status, or STATUS:SIGNAL as Slurm's other commands do."""
    status, colon, signal = shown.partition(":")
    if not status.isdecimal():
        return 0
    return -int(signal) or int(status) if colon else os.waitstatus_to_exitcode(int(status))


def _longest_seconds(goal: Goal) -> float:
    each = goal.limits.seconds
    phases = bool(goal.lint) + (1 + len(goal.stages)) * (1 + bool(goal.run))
    return phases * each + bool(goal.dry_run) * min(each, LONG_SECONDS) + _SETTING_UP_SECONDS


class Slurm:
    def __init__(self, target: Target, settings: SlurmSettings | None = None) -> None:
        self._target, self._settings = target, settings or SlurmSettings()
        self._unfit: dict[str, str] = {}  # why, by node
        self._awaited: dict[str, float] = {}

    def check(self, order: Order) -> None:
        self.check_goal(order.site.rig.goal)

    def check_goal(self, goal: Goal) -> None:
        self._submit(["--test-only", "--wrap=true"], goal)

    def send(
        self, job: JobFolder, order: Order, lost: Sequence[Ticket], given_up: threading.Event
    ) -> None:
        self._unfit |= {it.node: it.note for it in lost if it.blames_node and it.node}
        site, progress = order.site, job.progress
        assert progress
        # Slurm allots the GPUs, and names them in CUDA_VISIBLE_DEVICES.
        site = replace(site, sandbox="bubblewrap", gpus=Wanted(site.gpus.count, shared=True))
        write(job.order, replace(order, site=site, is_batch=True))
        job.report(structs.replace(progress, phase=QUEUED))
        job.file(ticket := Ticket(str(self._target), f"goalrun-{job.name}-{secrets.token_hex(4)}"))
        errors = str(job.path / "errors").replace("%", "%%")
        words = [f"--job-name={ticket.name}", f"--output={errors}", f"--error={errors}"]
        words.append(f"--wrap=exec {shlex.join(keeper_command(job))}")
        key = f"{site.endpoint.key_variable}|{_FOR_A_MODEL}" if site.endpoint else None
        try:
            self._submit(words, site.rig.goal, key)
        except EnvironmentFaultError:
            if not self._queued(ticket):  # a busy scheduler may take a job and fail to say so
                job.remove()
                raise

    def look(self, job: JobFolder, ticket: Ticket, given_up: threading.Event) -> Ticket:
        if row := self._queued(ticket):
            number, state, node, reason, status = row
            note = f"job {number}" + f", {reason}" * (state == "PENDING" and reason != "None")
            ticket = structs.replace(ticket, note=note, node=node or ticket.node)
            if state not in _ENDED:
                return ticket
            was_stopped = exit_code_of(status) in (STOPPED, -9, -15)
        else:
            state, was_stopped = self._accounted(ticket), True
        os.listdir(job.path)  # which makes NFS look again
        said = tail_of(job.path / "errors", 4000)
        if state in ("", "FAILED", "CANCELLED"):
            state = next((it for it, words in _LAST_WORDS.items() if re.search(words, said)), state)
        if state in ("COMPLETED", "") and job.result.exists():
            fault = read(job.result, Receipt).fault
            if fault and fault.kind == "UnfitNodeError":
                return _unfit(ticket, str(fault.as_error()))
            return structs.replace(ticket, state="finished")
        if state == "COMPLETED" and time.monotonic() < self._awaited.setdefault(
            ticket.name, time.monotonic() + _SHARED_DISK_LAG
        ):
            return ticket
        # Slurm signals every process, so a result from a job that it ended may blame the solution.
        job.result.unlink(missing_ok=True)
        if state == "FAILED" and not was_stopped and not ticket.node:
            note = "Slurm has no node for it"
            return structs.replace(ticket, state="lost", note=note)
        if state == "FAILED" and not was_stopped:
            return _unfit(
                ticket,
                f"It must see the vault and this Python at the same paths as this machine. {said}",
            )
        return self._cut_short(job, ticket, state)

    def fetch(self, job: JobFolder, ticket: Ticket, given_up: threading.Event) -> None:
        pass  # it is there already

    def cancel(self, ticket: Ticket) -> None:
        _run(["scancel", f"--user={getpass.getuser()}", f"--name={ticket.name}"])

    def _cut_short(self, job: JobFolder, ticket: Ticket, state: str) -> Ticket:
        progress, limit = job.progress, _LIMITS.get(state)
        if limit and progress and progress.phase not in (QUEUED, STARTING, KEEPING):
            seconds = max(0, round((job.path / "errors").stat().st_mtime - progress.began, 1))
            is_long = read(job.order, Order).site.rig.goal.is_long
            ran = Ran(job.name, progress.gpus, job.curves()) if is_long else None
            failure = Failure(f"it {PASSED_LIMIT}{limit} (Slurm ended its job: {state})")
            write(job.result, Receipt(failure=failure, seconds=seconds, ran=ran))
            return structs.replace(ticket, state="finished")
        note = f"Slurm says {state}" if state else "Slurm does not know it"
        note += ", while the solution was not running" * bool(limit)
        is_retried = not limit and state not in ("CANCELLED", "DEADLINE")
        return structs.replace(ticket, state="lost", note=note, is_retried=is_retried)

    def _submit(self, words: list[str], goal: Goal, also_exported: str | None = None) -> None:
        try:
            _run(["sbatch", *self._settings.options, *self._request(goal), *words], also_exported)
        except EnvironmentFaultError as error:
            unfit = "".join(f"\n{it}" for it in self._unfit.values())
            raise EnvironmentFaultError(
                f"{error} It asked for {' '.join(self._request(goal))}. Correct `slurm` in "
                f"goalrun.yaml, or `limits` in goal.md.{unfit}"
            ) from None

    def _request(self, goal: Goal) -> list[str]:
        limits, settings = goal.limits, self._settings
        minutes = (
            _longest_seconds(goal) / 60 if settings.time is None else minutes_of(settings.time)
        )
        if minutes * 60 < limits.seconds:
            raise UsageError(
                f"`slurm.time` is under limits.seconds ({limits.seconds:g} s), so it would fail "
                "solutions that goal.md allows. Raise it."
            )
        memory = limits.memory * (1 + is_linked(goal)) + _KEEPER_MEMORY
        options = {
            "partition": self._target.address or settings.partition,
            "account": settings.account,
            "nodes": 1,
            "ntasks": 1,
            "cpus-per-task": limits.cpus,
            "mem": f"{math.ceil(memory / 2**20)}M",
            "time": math.ceil(minutes),
            "gres": limits.gpus
            and ":".join(str(it) for it in ("gpu", settings.gpu, limits.gpus) if it),
            "exclude": ",".join(self._unfit),
        }
        chosen = [f"--{name}={value}" for name, value in options.items() if value]
        return [*chosen, "--no-requeue", "--chdir=/", "--export=ALL"]

    def _queued(self, ticket: Ticket) -> list[str]:
        """Its number, state, node, reason and status, for as long as the scheduler remembers."""
        words = ["squeue", "--noheader", "--all", "--me", "--states=all", f"--name={ticket.name}"]
        listed = _run([*words, "--Format=JobID:|,State:|,NodeList:|,Reason:|,exit_code:"])
        return listed.partition("\n")[0].split("|") if listed else []

    def _accounted(self, ticket: Ticket) -> str:
        words = ["sacct", "--noheader", "--allocations", "--parsable2", "--format=State"]
        try:
            state = _run([*words, f"--name={ticket.name}", "--starttime=now-14days"])
        except EnvironmentFaultError:  # many clusters keep no accounts
            return ""
        return next((it for it in state.split()[:1] if it in _ENDED), "")


def _unfit(ticket: Ticket, why: str) -> Ticket:
    note = one_line(f"Node {ticket.node} cannot run this campaign. {why}", 700)
    return structs.replace(ticket, state="lost", note=note, is_retried=True, blames_node=True)


def _run(command: list[str], also_exported: str | None = None) -> str:
    """Slurm stores a job's environment, and SQUEUE_* variables would hide jobs."""
    passed = re.compile("|".join(filter(None, (_NEEDED, also_exported))))
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env={name: value for name, value in os.environ.items() if passed.fullmatch(name)},
            timeout=_ANSWER_SECONDS,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise EnvironmentFaultError(
            f"There is no {command[0]} here. Run goalrun on a login node."
        ) from None
    except subprocess.TimeoutExpired:
        raise EnvironmentFaultError(f"{command[0]} does not answer.") from None
    if done.returncode:
        raise EnvironmentFaultError(
            f"{command[0]} failed: {one_line(done.stderr, 500).rstrip('.')}."
        )
    return done.stdout.strip()
