"""One MLflow run for each epoch, with a child run for each cycle.

MLflow itself records how far the export has got, so an export can stop anywhere and be repeated without
duplicates.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import pairwise

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from goalrun.campaign import Campaign
from goalrun.records import tracking
from goalrun.records.describe import NO_WALL, outcome_in_words
from goalrun.records.events import Baselined, Curves
from goalrun.records.history import Cycle, Trial
from goalrun.records.mlflow_traces import Traces
from goalrun.records.provenance import provenance
from goalrun.scoring.score_line import Score
from goalrun.text import clip, fenced, printable

_KEY, _EXPORTED = "goalrun.key", "goalrun.exported"
_MAX_TAG = 1000  # characters; servers refuse a long one
# MLflow's own first page shows no runs, and its own columns show no scores.
_VIEW = "goalrun"
_COLUMNS = ["metrics.`composite`", "tags.`status`", "tags.`hypothesis`"]


class Export:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._history = campaign.history
        self._client = MlflowClient(tracking.tracking_uri(campaign))
        self.experiment = self._experiment()
        self._traces = Traces(campaign, self._client, self.experiment)
        self._parents: dict[int, str] = {}  # by epoch; a search for one takes longer with every run

    def catch_up(self) -> None:
        history = self._history
        bounds = pairwise([*history.first_cycles.values(), len(history.cycles)])
        for epoch, (first, end) in zip(history.epochs, bounds, strict=True):
            parent = self._parent(epoch, history.cycles[first])
            if parent.info.lifecycle_stage != "active":
                continue  # the user has deleted it
            start = max(first, int(parent.data.tags.get(_EXPORTED, -1)) + 1)
            for cycle in history.cycles.between(start, end):
                # Only the first can be left from an export that was cut short.
                self._cycle(cycle, epoch, parent.info.run_id, may_exist=cycle.number == start)
            self._running_job(epoch, parent.info.run_id)
            self._outcome(epoch, parent.info.run_id)
            self._client.set_terminated(
                parent.info.run_id, end_time=_ms(history.cycles[end - 1].ended)
            )

    def _parent(self, epoch: Baselined, baseline: Cycle) -> Run:
        if known := self._parents.get(epoch.epoch):
            return self._client.get_run(known)
        name = f"epoch {epoch.epoch}" + ("" if epoch.wall else " (no wall)")
        parent = self._run(name, baseline.time, _tags(epoch))
        self._parents[epoch.epoch] = parent.info.run_id
        return parent

    def _running_job(self, epoch: Baselined, parent: str) -> None:
        cycle = self._history.open_cycle
        if not cycle or cycle.epoch != epoch.epoch or cycle.began.size > 1 or not cycle.trials:
            return
        for job in self._campaign.jobs.running():
            if (progress := job.progress) and progress.title == f"trial {cycle.trials[0].number}":
                self._training(self._run_of(cycle, epoch, parent), cycle, job.curves())

    def _training(self, run: str, cycle: Cycle, curves: Curves) -> None:
        # One time for all, so that MLflow knows a point that it already has.
        points = [
            Metric(f"train/{_metric_name(name)}", value, _ms(cycle.time), step)
            for name, curve in curves.items()
            for step, value in curve
        ]
        if points:
            self._client.log_batch(run, points)

    def _run_of(self, cycle: Cycle, epoch: Baselined, parent: str, may_exist: bool = True) -> str:
        tags = {**_tags(epoch), "mlflow.parentRunId": parent}
        # By its first trial too: a cycle that was cancelled leaves its number to the next.
        return str(
            self._run(f"cycle {cycle.number}", cycle.time, tags, cycle.first, may_exist).info.run_id
        )

    def _outcome(self, epoch: Baselined, parent: str) -> None:
        """The holdout's aggregates and the stop. MLflow drops a metric that it already has."""
        history, metrics, tags = self._history, [], []
        for verdict in history.verdicts:
            trial = history.trials[verdict.trial]
            if trial.epoch == epoch.epoch and (score := verdict.result.score):
                values = {f"holdout/{name}": value for name, value in _measures(score)}
                metrics += _metrics(values, history.cycles[trial.cycle])
        if history.stopped and epoch is history.epoch:
            tags.append(RunTag("stopped", history.stopped.reason))
        if metrics or tags:
            self._client.log_batch(parent, metrics, tags=tags)

    def _experiment(self) -> str:
        campaign = self._campaign
        assert self._history.opened
        name = f"{campaign.root.name}-{self._history.opened.campaign[:8]}"
        tag, view = f"mlflow.sharedViewState.{_VIEW}", json.dumps({"selectedColumns": _COLUMNS})
        if found := self._client.get_experiment_by_name(name):
            if tag not in found.tags:  # the printed link needs it
                self._client.set_experiment_tag(found.experiment_id, tag, view)
            return str(found.experiment_id)
        served = tracking.tracking_uri(campaign).startswith(("http", "databricks"))
        artifacts = None if served else (campaign.state / "mlartifacts").as_uri()
        return self._client.create_experiment(name, artifacts, {tag: view})

    def _run(
        self, name: str, began: float, tags: dict[str, str], trial: int = 0, may_exist: bool = True
    ) -> Run:
        assert self._history.opened
        key = f"{self._history.opened.history} {name} {trial}"
        wanted = f"tags.`{_KEY}` = '{key}'"
        if may_exist and (
            found := self._client.search_runs([self.experiment], wanted, ViewType.ALL)
        ):
            return found[0]
        return self._client.create_run(self.experiment, _ms(began), {**tags, _KEY: key}, name)

    def _cycle(self, cycle: Cycle, epoch: Baselined, parent: str, may_exist: bool) -> None:
        trial = self._history.best_of(cycle)
        verdict, hypothesis = (
            clip(printable(it), _MAX_TAG) for it in (outcome_in_words(trial), trial.hypothesis)
        )
        tags = {
            "status": str(trial.status),
            "verdict": verdict,
            "hypothesis": hypothesis,
            # The page cuts tags short. It shows this whole, but as Markdown.
            "mlflow.note.content": fenced(f"Trial {trial.number}: {verdict}\n{hypothesis}"),
        }
        run = self._run_of(cycle, epoch, parent, may_exist)
        self._traces.export(cycle, run, may_exist)
        if job := next(
            (it for it in self._history.jobs.values() if it.trial == trial.number), None
        ):
            self._training(run, cycle, job.ran.curves)
            tags |= {"gpus": "; ".join(job.ran.gpus)} if job.ran.gpus else {}
        params = {"proposer": cycle.began.proposer, **provenance(trial, self._history)}
        spent = self._spent(cycle.count * (not cycle.is_baseline), cycle.tokens, cycle.dollars)
        own = _probed(trial) | spent | {"complexity": trial.complexity}
        self._client.log_batch(
            run,
            _metrics(dict(_measures(trial.score)) | own, cycle),
            [Param(name, str(value)) for name, value in params.items()],
            [RunTag(name, value) for name, value in tags.items()],
        )
        for name, text in {
            "diff.txt": self._campaign.diff_of(trial),  # MLflow shows no file named *.diff
            "log.txt": "\n".join(filter(None, [trial.reason, trial.log])),
        }.items():
            if text:
                self._client.log_text(run, text, name)
        self._client.set_terminated(run, end_time=_ms(cycle.ended))
        best, totals = cycle.after, self._totals(cycle)
        curves = _metrics(
            dict(_measures(best.score)) | _probed(best) | totals | {"complexity": best.complexity},
            cycle,
        )
        self._client.log_batch(parent, curves, tags=[RunTag(_EXPORTED, str(cycle.number))])

    def _totals(self, cycle: Cycle) -> dict[str, float]:
        """Since its epoch began."""
        first, now = self._history.cycles[self._history.first_cycles[cycle.epoch]], cycle.totals
        spent = self._spent(
            now.trials - first.totals.trials,
            now.tokens - first.totals.tokens + first.tokens,
            now.dollars - first.totals.dollars + first.dollars,
        )
        return {f"total_{name}": it for name, it in spent.items()}

    def _spent(self, trials: int, tokens: int, dollars: float) -> dict[str, float]:
        cost = {"dollars": dollars} if self._history.is_priced else {}  # unknown is not zero
        return {"trials": trials, "tokens": tokens, **cost}


def _ms(seconds: float | None) -> int:
    return int((seconds or 0) * 1000)


def _tags(epoch: Baselined) -> dict[str, str]:
    return {"sandbox": epoch.sandbox, "image": epoch.image, "wall": "on" if epoch.wall else NO_WALL}


def _measures(score: Score | None) -> Iterator[tuple[str, float]]:
    if score:
        yield "composite", score.composite
        if score.failing_count is not None:
            yield "failing_count", score.failing_count
        for name, value in score.categories.items():
            yield f"category/{_metric_name(name)}", value


def _metric_name(name: str) -> str:
    """MLflow refuses names such as pass@1. The digest keeps two of those apart."""
    if re.fullmatch(r"\w[\w. -]*(/\w[\w. -]*)*", name, re.ASCII):
        return name
    return f"{re.sub('[^A-Za-z0-9_ -]', '_', name)}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _probed(trial: Trial) -> dict[str, float]:
    if not trial.probe:
        return {}
    # The worst possible gap would flatten every chart.
    return {"probe_failed": 1} if trial.probe.composite is None else {"probe_gap": trial.probe.gap}


def _metrics(values: dict[str, float], cycle: Cycle) -> list[Metric]:
    return [Metric(name, value, _ms(cycle.ended), cycle.number) for name, value in values.items()]


def page_of(experiment: str) -> str:
    query = f"workflowType=machine_learning&viewStateShareKey={_VIEW}"
    return f"/#/experiments/{experiment}/runs?{query}"
