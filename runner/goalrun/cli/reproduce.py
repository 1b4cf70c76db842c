"""`goalrun verify`, `replay` and `export`."""

import dataclasses
from argparse import Namespace

from goalrun.cli.opening import flags_of, new_file, open_campaign, open_started
from goalrun.cli.output import Result
from goalrun.controller import controlling
from goalrun.reproducing import bundle, replaying, verifying
from goalrun.settings import load_settings


def verify(arguments: Namespace) -> Result:
    scoring = not arguments.no_scoring
    if arguments.bundle:
        sandbox = load_settings(arguments.root, flags_of(arguments)).sandbox
        found = bundle.verify_bundle(arguments.root / arguments.bundle, sandbox, scoring)
    else:
        found = verifying.verify(lambda: open_campaign(arguments), scoring)
    ok = not found.problems
    parts = {"ok": found.passed, "note": found.skipped, "FAILED": found.problems}
    lines = [f"{label:8}{line}" for label, listed in parts.items() for line in listed]
    return Result({"ok": ok, **dataclasses.asdict(found)}, "\n".join(lines), int(not ok))


def replay(arguments: Namespace) -> Result:
    with controlling(open_started(arguments)) as controller:
        done = replaying.replay(controller)
    history, counts = controller.history, f"cycles: {done.cycles:,}, trials: {done.trials:,}"
    text = f"The replay gave the same history ({counts}), with no model called."
    if done.difference:
        noise = " This campaign's scores vary from run to run." * history.is_noisy
        text = (
            f"The replay differs. {done.difference}{noise}\nUntil then it was the same ({counts})."
        )
    if history.epochs[1:]:
        text += "\nEarlier epochs were not replayed, since their frozen files have been replaced."
    return Result(
        {"ok": not done.difference, **dataclasses.asdict(done)}, text, int(bool(done.difference))
    )


def export(arguments: Namespace) -> Result:
    campaign = open_started(arguments)
    path = (arguments.root / (arguments.out or f"{campaign.root.name}.goalrun.zip")).absolute()
    with new_file(path) as draft:
        anchor = bundle.export(campaign, draft)
    text = (
        f"Wrote {path}. `goalrun verify` on it prints the journal's last hash, which should be\n"
        f"{anchor.hash}\nIt holds the harness and all of eval/, `scorer_only` included, and nothing sealed."
    )
    return Result({"path": str(path), "hash": anchor.hash}, text)
