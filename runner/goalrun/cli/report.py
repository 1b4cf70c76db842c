"""`goalrun report`."""

import dataclasses
from argparse import Namespace

from goalrun.cli.opening import new_file, open_started
from goalrun.cli.output import Result
from goalrun.reporting.page import SIGNATURE, page
from goalrun.reporting.verdict import verdict_on


def report(arguments: Namespace) -> Result:
    campaign = open_started(arguments)
    # Beside the journal by default, since it shows the probe's numbers as that does.
    path = (
        (arguments.root / arguments.out).absolute()
        if arguments.out
        else campaign.state / "report.html"
    )
    verdict = verdict_on(campaign)
    with new_file(path, or_one_with=SIGNATURE.encode()) as draft:
        draft.write_text(page(campaign, verdict), encoding="utf-8")
    lines = [
        f"{verdict.standing.capitalize()}. {verdict.sentence} {verdict.stop}",
        *(
            f"  {'Met' if met else 'Not met'} on {verdict.measured_on}: {text}"
            for met, text in verdict.clauses
        ),
        *(f"  But: {it}" for it in verdict.doubts),
        path.as_uri(),
    ]
    return Result({"path": str(path), **dataclasses.asdict(verdict)}, "\n".join(lines))
