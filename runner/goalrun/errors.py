"""The faults that end a command. A solution's own fault is a trial's result, never one of these."""

import contextlib
from collections.abc import Iterator


class GoalrunError(Exception):
    """Its message names the cause and the remedy."""

    exit_code: int

    @property
    def details(self) -> dict[str, object]:
        """What --json prints beside the message."""
        return {}


class UsageError(GoalrunError):
    """Bad usage, goal or harness."""

    exit_code = 2


class VoidError(GoalrunError):
    """Something frozen has changed, so no score means anything."""

    exit_code = 3

    @property
    def details(self) -> dict[str, object]:
        return {"status": "void"}


class RefusedError(GoalrunError):
    """A budget is spent, or the campaign has stopped."""

    exit_code = 4


class EnvironmentFaultError(GoalrunError):
    """The machine, the engine or a service failed. Nothing is lost or counted."""

    exit_code = 5


class UnfitNodeError(EnvironmentFaultError):
    """Another machine cannot run this campaign's sandboxes, so it is given no trial."""


@contextlib.contextmanager
def blaming_the_node() -> Iterator[None]:
    """While it sets up. Software that differs there voids nothing, since nothing has run on it."""
    try:
        yield
    except (EnvironmentFaultError, VoidError, OSError) as error:
        raise UnfitNodeError(str(error).removeprefix("The score is void: ")) from None


def disk_is_full(path: object = None) -> EnvironmentFaultError:
    where = f"of {path}" if path else "of the campaign's folder, or of the vault,"
    return EnvironmentFaultError(
        f"The disk {where} is full. Nothing recorded is lost. Make room, for which `goalrun gc` may "
        "help, then run the same command to resume."
    )


class BudgetSpentError(RefusedError):
    """A proposer cannot afford its next step."""

    def __init__(self, detail: str, is_goals: bool) -> None:
        super().__init__(f"Refused: {detail}.")
        self.detail = detail
        self.is_goals = is_goals  # a cap from the settings ends a command, not the campaign
