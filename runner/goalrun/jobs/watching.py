"""A job as `status` and `stop` show it. All of it is read from files."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from goalrun.jobs.folder import JobFolder, Progress, tail_of

_TAIL_LINES, _TAIL_BYTES = 5, 2**16
_GONE = Progress("a run", 0)
_ENDINGS = {
    "finished": "has finished, and the same command will collect it",
    "lost": "has gone without a result",
}


def job_data(job: JobFolder) -> dict[str, Any]:
    progress, state, ticket = job.progress or _GONE, job.state, job.ticket
    lines = tail_of(Path(progress.log), _TAIL_BYTES).splitlines() if progress.log else []
    latest = {name: curve[-1] for name, curve in job.curves(_TAIL_BYTES).items()}
    metrics = {"step": max(step for step, _ in latest.values())} if latest else {}
    return {
        "id": job.name,
        "for": progress.title,
        "state": state,
        "phase": progress.phase,
        "began": progress.began,
        "elapsed": round(time.time() - progress.began, 1) if state == "running" else None,
        "on": ticket and ticket.on,
        "note": ticket and ticket.note,
        "gpus": progress.gpus,
        "log": progress.log,
        "log_tail": [line[:200] for line in lines if line.strip()][-_TAIL_LINES:],
        "metrics": metrics | {name: value for name, (_, value) in latest.items()},
    }


def job_in_words(job: JobFolder, data: dict[str, Any] | None = None) -> str:
    data = data or job_data(job)
    name = f"job {data['id']} for {data['for']}"
    if data["on"]:
        name += f" on {data['on']}" + f" ({data['note']})" * bool(data["note"])
    if data["state"] != "running":
        return f"{name} {_ENDINGS[data['state']]}"
    metrics = ", ".join(f"{name} {value:.6g}" for name, value in data["metrics"].items())
    elapsed = timedelta(seconds=int(data["elapsed"]))
    return f"{name}: {data['phase']}, {elapsed}" + f" ({metrics})" * bool(metrics)
