"""`goalrun elites`, `versions` and `traces`."""

import os
from argparse import Namespace

from goalrun.cli.opening import new_file, open_campaign, open_started
from goalrun.cli.output import Result, table
from goalrun.errors import UsageError
from goalrun.records.elites import label_of
from goalrun.records.traces import successful_traces
from goalrun.records.versions import write_versions
from goalrun.storage.vault import drafting
from goalrun.text import one_line


def elites(arguments: Namespace) -> Result:
    history = open_campaign(arguments).history
    rows: list[dict[str, object]] = [
        {
            "label": label_of(it),
            "trial": it.after.number,
            "composite": it.after.line.composite,
            "walled": history.epoch_of(it).wall,
            "complexity": it.after.complexity,
            "hypothesis": one_line(it.after.hypothesis, 100),
        }
        for it in history.cycles
        if it.kept
    ]
    return Result(rows, table(rows))


def versions(arguments: Namespace) -> Result:
    campaign, out = open_started(arguments), (arguments.root / arguments.out).absolute()
    if os.path.lexists(out):
        raise UsageError(f"{out} exists. Name a new folder.")
    with drafting(out) as draft:
        count = write_versions(campaign, draft)
    return Result({"path": str(out), "versions": count}, f"Wrote {count} versions to {out}.")


def traces(arguments: Namespace) -> Result:
    lines, out = list(successful_traces(open_campaign(arguments))), arguments.root / arguments.out
    with new_file(out) as draft:
        draft.write_bytes(b"".join(lines))
    return Result({"path": str(out), "traces": len(lines)}, f"Wrote {len(lines)} traces to {out}.")
