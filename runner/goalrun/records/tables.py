"""The DuckDB tables' columns, and their rows from a history."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import astuple

from goalrun.records.events import Baselined, JobEnded, Judged
from goalrun.records.history import Cycle, History, ModelCall, Trial
from goalrun.scoring.score_line import Score

_SCORE = {"composite": "DOUBLE", "failing_count": "BIGINT", "categories": "MAP(VARCHAR, DOUBLE)"}
TABLES = {
    "trials": {
        "trial": "BIGINT",
        "cycle": "BIGINT",
        "epoch": "BIGINT",
        "status": "VARCHAR",
        "solution_hash": "VARCHAR",
        "parent": "BIGINT",
        "mate": "BIGINT",
        "tunes": "BIGINT",
        "island": "BIGINT",
        "operator": "VARCHAR",
        "model": "VARCHAR",
        "complexity": "BIGINT",
        "stages": "DOUBLE[]",
        **_SCORE,
        "hypothesis": "VARCHAR",
        "criteria": "VARCHAR",
        "rule": "VARCHAR",
        "reason": "VARCHAR",
        "runs": "BIGINT",
        "seeds": "BIGINT[]",
        "seconds": "DOUBLE",
        "proposed_at": "TIMESTAMP",
    },
    "cycles": {
        "cycle": "BIGINT",
        "epoch": "BIGINT",
        "status": "VARCHAR",
        "incumbent": "BIGINT",
        **_SCORE,
        "complexity": "BIGINT",
        "strategy": "VARCHAR",
        "gain": "DOUBLE",
        "hollow_gain": "BOOLEAN",
        "probe_composite": "DOUBLE",
        "probe_gap": "DOUBLE",
        "probe_error": "DOUBLE",
        "probe_flag": "VARCHAR",
        "structural": "BOOLEAN",
        "focus": "VARCHAR",
        "cleaned_up": "BOOLEAN",
        "simplifying": "BOOLEAN",
        "walled": "BOOLEAN",
        "proposer": "VARCHAR",
        "proposer_sandboxed": "BOOLEAN",
        "trials": "BIGINT",
        "tokens": "BIGINT",
        "dollars": "DOUBLE",
        "seconds": "DOUBLE",
        "ended_at": "TIMESTAMP",
    },
    "epochs": {
        "epoch": "BIGINT",
        "reason": "VARCHAR",
        "frozen_hash": "VARCHAR",
        "sandbox": "VARCHAR",
        "image": "VARCHAR",
        "walled": "BOOLEAN",
        "minimise": "BOOLEAN",
    },
    "holdout": {
        "trial": "BIGINT",
        "accepted": "BOOLEAN",
        **_SCORE,
        "cases": "BIGINT",
        "low": "DOUBLE",
        "high": "DOUBLE",
    },
    "model_calls": {
        "cycle": "BIGINT",
        "model": "VARCHAR",
        "prompt_tokens": "BIGINT",
        "reply_tokens": "BIGINT",
        "dollars": "DOUBLE",
        "estimated": "BOOLEAN",
        "cut_off": "BOOLEAN",
    },
    "relayed_calls": {
        "cycle": "BIGINT",
        "role": "VARCHAR",
        "model": "VARCHAR",
        "prompt_tokens": "BIGINT",
        "reply_tokens": "BIGINT",
        "dollars": "DOUBLE",
        "calls": "BIGINT",
        "estimated": "BIGINT",
    },
    "jobs": {
        "job": "VARCHAR",
        "trial": "BIGINT",
        "composite": "DOUBLE",
        "seconds": "DOUBLE",
        "gpus": "VARCHAR[]",
        "checkpoint_hash": "VARCHAR",
        "checkpoint_bytes": "BIGINT",
    },
}

Row = Sequence[object]


def settled_rows(history: History) -> dict[str, int]:
    """The open cycle's trials can still change."""
    return {
        "trials": history.open_cycle.first if history.open_cycle else len(history.trials),
        "cycles": len(history.cycles),
        "epochs": len(history.epochs),
        "holdout": len(history.verdicts),
        "model_calls": len(history.model_calls),
        "relayed_calls": len(history.relayed),
        "jobs": len(history.jobs),
    }


def rows_from(history: History, table: str, start: int) -> Iterator[Row]:
    rows: dict[str, Iterator[Row]] = {
        "trials": (_trial(it) for it in history.trials.between(start) if it.status),
        "cycles": (cycle_row(it, history) for it in history.cycles.between(start)),
        "epochs": map(_epoch, islice(history.epochs, start, None)),
        "holdout": map(_verdict, islice(history.verdicts, start, None)),
        "model_calls": map(_model_call, history.model_calls.between(start)),
        "relayed_calls": ((it.cycle, *astuple(it.total)) for it in history.relayed.between(start)),
        "jobs": map(_job, islice(history.jobs.values(), start, None)),
    }
    return rows[table]


def _utc(seconds: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


def _score(score: Score | None) -> Row:
    return (score.composite, score.failing_count, score.categories) if score else (None,) * 3


def _trial(it: Trial) -> Row:
    place = (it.number, it.cycle, it.epoch, it.status, it.solution, it.parent)
    account = (
        it.hypothesis,
        it.criteria,
        it.rule,
        it.reason,
        it.runs,
        it.seeds,
        it.seconds,
        _utc(it.time),
    )
    origin, stages = it.origin, it.screened.values if it.screened else None
    bred = (
        origin.mate,
        origin.tunes,
        origin.island,
        origin.operator,
        origin.model,
        it.complexity,
        stages,
    )
    return (*place, *bred, *_score(it.score), *account)


def cycle_row(it: Cycle, history: History) -> Row:
    place = (it.number, it.epoch, history.best_of(it).status, it.after.number)
    probe, orders = it.after.probe, it.began.orders
    moved = (
        it.after.complexity,
        it.began.strategy,
        None if it.is_baseline else history.gain_of(it),
        history.is_hollow(it),
    )
    probed = (probe.composite, probe.gap, probe.error, probe.flag) if probe else (None,) * 4
    ordered = (orders.structural, orders.focus, it.cleaned_up, orders.simplify)
    trust = (history.epoch_of(it).wall, it.began.proposer, it.began.sandboxed)
    spent = (it.count, it.tokens, it.dollars, it.seconds, _utc(it.ended))
    return (*place, *_score(it.after.score), *moved, *probed, *ordered, *trust, *spent)


def _epoch(it: Baselined) -> Row:
    return it.epoch, it.reason, it.frozen, it.sandbox, it.image, it.wall, it.minimise


def _verdict(it: Judged) -> Row:
    result = it.result
    return (
        it.trial,
        it.accepted,
        *_score(result.score),
        result.cases,
        *(result.interval or (None, None)),
    )


def _job(it: JobEnded) -> Row:
    checkpoint = astuple(it.ran.checkpoint) if it.ran.checkpoint else (None, None)
    return (it.ran.job, it.trial, it.composite, it.seconds, it.ran.gpus, *checkpoint)


def _model_call(it: ModelCall) -> Row:
    return (
        it.cycle,
        it.model,
        it.prompt_tokens,
        it.reply_tokens,
        it.dollars,
        it.estimated,
        it.cut_off,
    )
