"""`goalrun certify`."""

from argparse import Namespace

import msgspec

from goalrun.certifying import certificate
from goalrun.cli.opening import open_to_start, warn_of_an_edit
from goalrun.cli.output import Result
from goalrun.controller import controlling
from goalrun.records.describe import certificate_sections
from goalrun.starting import ensure_started
from goalrun.text import one_line


def certify(arguments: Namespace) -> Result:
    campaign = open_to_start(arguments)
    with controlling(campaign) as controller:
        ensure_started(controller)
        warn_of_an_edit(campaign)
        found = certificate.certify(controller, arguments.fresh)
    ok = all(it.standing != "not met" for it in found.findings)
    # The checker's finding comes first, and the rest is worth no more than it.
    data = {"ok": ok, "certified": found.findings[0].standing == "certified", "trial": found.trial}
    lines = [f"Trial {found.trial}"]
    for title, texts in certificate_sections(found).items():
        lines += [f"{title}:", *(f"  {one_line(text, 600)}" for text in texts)]
    return Result(
        data | {"findings": msgspec.to_builtins(found.findings)}, "\n".join(lines), int(not ok)
    )
