"""One configuration with one seed, in a history of its own. The campaign's is not touched."""

import contextlib
import hashlib

import msgspec
from msgspec.structs import replace

from goalrun.campaign import Campaign
from goalrun.controller import Controller
from goalrun.errors import BudgetSpentError, RefusedError, UsageError
from goalrun.loop import Loop
from goalrun.proposers.base import DeclinedError
from goalrun.proposers.choose import automatic_proposer
from goalrun.records.history import History
from goalrun.rules.entropy import orders_for
from goalrun.settings import Settings

_IDLE = ("workers", "in_flight", "max_tokens", "max_cost", "mlflow", "tracking_uri", "sandbox")


def aside(main: Campaign, settings: Settings, trials: int) -> Campaign:
    """Its folder is named by what decides its history, so the same command resumes it."""
    deciding = {name: it for name, it in msgspec.to_builtins(settings).items() if name not in _IDLE}
    batch = settings.batch or settings.in_flight
    name = hashlib.sha256(
        msgspec.json.encode([len(main.history.epochs), deciding, batch, trials])
    ).hexdigest()
    campaign = Campaign(main.root, aside=main.state / "compare" / name[:16])
    campaign.settings, campaign.freezer, campaign.store = settings, main.freezer, main.store
    return campaign


def run_aside(main: Controller, campaign: Campaign, trials: int) -> History:
    history = campaign.history
    campaign.state.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(campaign.journal), contextlib.ExitStack() as resources:
        controller = Controller(campaign, main.derived, resources)
        controller.lab = main.lab
        if not history.started:
            controller.record(main.history.epoch)
        if not (proposer := automatic_proposer(controller)):
            raise UsageError(
                "Nothing can propose. Name a model, or mark Python with # EVOLVE-BLOCK-START and -END."
            )
        loop = Loop(controller)
        try:
            while history.open_cycle or history.trial_count < trials:
                if not history.open_cycle:
                    loop.begin(
                        proposer,
                        campaign.solution_of(history.incumbent),
                        trials - history.trial_count,
                        replace(orders_for(campaign.goal, history), rewrite=False),
                    )
                loop.finish(proposer)
        except DeclinedError as error:
            raise RefusedError(
                f"The runs would not have equal budgets: the proposer says {error.kind} ({error.reason})."
            ) from None
        except BudgetSpentError as error:
            raise RefusedError(
                f"The runs would not have equal budgets: {error.detail}. Each run has an equal share "
                "of the cap. Raise it, or lower --trials or --seeds."
            ) from None
    return history


def with_share_of_caps(settings: Settings, main: Campaign, runs: int) -> Settings:
    """The comparison as a whole stays within what the campaign has left."""
    history, tokens, dollars = main.history, main.purse.caps.tokens, main.purse.caps.dollars
    return replace(
        settings,
        max_tokens=tokens and max(1, (tokens - history.tokens) // runs),
        max_cost=dollars and max(1e-12, (dollars - history.dollars) / runs),
    )
