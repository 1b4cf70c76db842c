"""The relays of one scoring run, and whose fault it is if their calls went unanswered."""

from collections.abc import Callable
from dataclasses import replace

from goalrun.endpoint import not_working
from goalrun.goal.model import ModelAccess
from goalrun.relay.relay import Desk, Relay
from goalrun.sandbox.base import Layout
from goalrun.sandbox.outlet import Answer, Request
from goalrun.scoring.measurement import Failure, Measurement
from goalrun.scoring.rig import Outlets


class Relays(Outlets):
    def __init__(self, desk: Desk, access: ModelAccess) -> None:
        self._desk = desk
        self._access = access
        self._open: dict[str, Relay] = {}

    def fitted(self, role: str, layout: Layout) -> Layout:
        if role not in self._access.roles:
            return layout
        variables = self._desk.variables(self._access.prefix)
        return replace(layout, variables=variables, outlet=lambda it: self.answer(role, it))

    def answer(self, role: str, request: Request) -> Answer:
        return self._open[role](request)

    def around(self, run: Callable[[], Measurement]) -> Measurement:
        caps, measured = {"solution": self._access.tokens}, None
        self._open = {it: Relay(self._desk, it, caps.get(it)) for it in self._access.roles}
        try:
            measured = run()
        finally:
            for relay in self._open.values():
                relay.close(wait=bool(measured))
        return self._checked(measured)

    def _checked(self, run: Measurement) -> Measurement:
        """A score that lacked its model says nothing of the solution, so it is never given."""
        for role, relay in self._open.items():
            # A solution's requests are its own affair, but the judge's worked for the baseline.
            if fault := relay.fault or (role == "scorer" and relay.all_refused):
                raise fault
            if relay.outage and not run.score:  # the wait may have used up its time
                raise not_working(relay.outage)
        if any(it.is_over_cap for it in self._open.values()):
            return replace(run, result=Failure(f"it passed model.tokens ({self._access.tokens:,})"))
        return run
