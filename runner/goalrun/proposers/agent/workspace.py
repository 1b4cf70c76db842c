"""What an agent finds in its sandbox. Like a brief, none of it comes from a hidden split."""

from pathlib import Path

from goalrun.campaign import Campaign
from goalrun.goal.load import MAX_GOAL, load_spec
from goalrun.proposers.base import Plan
from goalrun.records.logbook import HEADING, cycle_entry
from goalrun.sandbox import inside
from goalrun.scoring.lab import Lab
from goalrun.scoring.slot import SolutionSlot
from goalrun.storage.freeze import Epoch
from goalrun.storage.trees import create_readable
from goalrun.text import clip, fenced, read_document

TOOL = ".goalrun/bin/goalrun"
_LOGGED_CYCLES = 20
_MAX_MATE = 12_000

_HOW_TO_WORK = """\
## How to work

Edit `{solution}` here, in place. When you exit, or after {minutes:g} minutes, it is scored as it then is.
goal.md, spec.md, LOG.md, harness/ and eval/dev/ can only be read, and there is no network.

- `goalrun score` scores it on dev as it is now. You may do that {scores} times.
- `goalrun propose "what you changed and why" --expect "what would bear it out" --next "your next idea"`
  records your hypothesis. Run it before you exit.
- `goalrun blocked "what a person must do"`, or `goalrun wait "why later is better"`, is the honest
  way out if you cannot improve it within the rules. No edit is scored then."""


def mounts_for(
    campaign: Campaign, lab: Lab, epoch: Epoch, plan: Plan, scores: int, folder: Path
) -> dict[str, Path]:
    """Writes into `folder` those that do not exist yet."""
    goal, views = campaign.goal, lab.views(epoch, "dev")
    # Made afresh: the real LOG.md has the holdout's verdicts, and a person's own notes.
    entries = [cycle_entry(it, campaign) for it in campaign.history.cycles[-_LOGGED_CYCLES:]]
    texts = {
        "BRIEF.md": _brief(campaign, plan, scores),
        "goal.md": read_document(campaign.root / "goal.md", MAX_GOAL),
        "spec.md": load_spec(campaign.root),
        "LOG.md": "\n\n".join([HEADING, *entries]),
        TOOL: "#!/usr/bin/env python3\n" + Path(inside.__file__).with_name("agent.py").read_text(),
    }
    for path, text in texts.items():
        with create_readable(folder / path, 0o755) as file:
            file.write(text.encode(errors="replace") + b"\n")
    original = folder / "original"
    SolutionSlot(original, goal.solution, goal.solution in plan.parent.files).fill(plan.parent)
    return {
        **{path: folder / path for path in texts},
        **lab.datasets,
        **views.of(goal.shared),
        ".goalrun/original": original,
        "harness": views.public_harness,
        "eval/dev": views.public_inputs,
    }


def _brief(campaign: Campaign, plan: Plan, scores: int) -> str:
    parts = [str(plan.brief())]
    if plan.mate:
        difference = clip(plan.mate.diff_from(plan.parent), _MAX_MATE)
        parts.append(f"## A second solution to borrow from\n\n{fenced(difference, 'diff')}")
    minutes = round(campaign.settings.agent_seconds / 60, 1)
    how = _HOW_TO_WORK.format(solution=campaign.goal.solution, minutes=minutes, scores=scores)
    return "\n\n".join([*parts, how])
