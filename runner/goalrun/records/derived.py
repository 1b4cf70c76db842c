"""Keeps LOG.md, the elites, the branch, DuckDB and MLflow following the journal. None can fail a cycle."""

import contextlib
import logging
import time
from collections.abc import Callable

from goalrun.campaign import Campaign
from goalrun.records.branch import Branch
from goalrun.records.elites import Elites
from goalrun.records.logbook import Logbook
from goalrun.records.tracking import Exporter

log = logging.getLogger(__name__)

# The whole DuckDB file is written each time, so that is held to a small share of a run.
_REST_PER_SECOND_OF_PUBLISHING = 50
_SECONDS_A_ROW = 5e-6  # until a publication has been timed
_FIRST_PUBLICATION = 10  # seconds; a shorter command writes it only as it ends


class Derived:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._logbook = Logbook(campaign.root / "LOG.md", campaign)
        self._elites = Elites(campaign)
        name = campaign.settings.branch
        self._branch = Branch(campaign, name) if name else None
        self._exporter: Exporter | None = None
        rest = len(campaign.history.trials) * _SECONDS_A_ROW * _REST_PER_SECOND_OF_PUBLISHING
        self._next_publication = time.monotonic() + max(_FIRST_PUBLICATION, rest)
        self._reported = len(campaign.history.cycles)
        if campaign.settings.mlflow:
            _attempt("MLflow", self._start_exporter)

    def update(self, finally_: bool = False) -> None:
        if not self._campaign.history.started:
            return
        if self._exporter and self._reported < (cycles := len(self._campaign.history.cycles)):
            self._reported = cycles
            self._exporter.nudge()
        _attempt("The history's archive", self._campaign.archive)
        _attempt("LOG.md", self._logbook.catch_up)
        _attempt("elites/", self._elites.catch_up)
        if self._branch:
            _attempt(f"The branch {self._campaign.settings.branch}", self._branch.catch_up)
        if finally_ or time.monotonic() > self._next_publication:
            _attempt("results.duckdb", self._publish)

    def close(self, wait: bool) -> None:
        try:
            self.update(finally_=True)
            with contextlib.suppress(OSError):  # it only saves time
                self._campaign.goal_memo.save()
        finally:
            if self._exporter:
                self._exporter.close(wait and self._campaign.history.started)

    def _start_exporter(self) -> None:
        self._exporter = Exporter(self._campaign)

    def _publish(self) -> None:
        results, began = self._campaign.results, time.monotonic()
        results.publish()
        now = time.monotonic()
        self._next_publication = now + (now - began) * _REST_PER_SECOND_OF_PUBLISHING


def _attempt(name: str, action: Callable[[], None]) -> None:
    try:
        action()
    except Exception as error:  # even a fault in goalrun must not cost the campaign its cycles
        log.warning("%s is behind (%s). The next command catches it up.", name, error)
