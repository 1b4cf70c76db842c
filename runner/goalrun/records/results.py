"""The DuckDB tables.

They are built in memory from the history and published as a whole new file, so a query never waits
for a run, and a notebook that holds the file open never delays one.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import msgspec
from msgspec.structs import astuple

from goalrun.errors import UsageError
from goalrun.records.events import JobEnded, Judged, ModelReplied
from goalrun.records.history import Cycle, History, Trial
from goalrun.records.views import VIEWS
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

_CHANGES = ("INSERT", "UPDATE", "DELETE", "DROP", "ALTER")

_PADDED_EVERY = 100_000  # rows; a row group has 122,880

Row = Sequence[object]
Item = TypeVar("Item")


class Results:
    def __init__(self, history: History) -> None:
        self._history = history
        no_downloads = {"autoinstall_known_extensions": False, "allow_community_extensions": False}
        self._database = duckdb.connect(config={**no_downloads, "threads": 1})
        self._loaded = dict.fromkeys(TABLES, 0)
        for table, columns in TABLES.items():
            self._database.execute(f"CREATE TABLE {table} ({_declared(columns)})")

    def query(self, statement: str, *values: object) -> list[dict[str, Any]]:
        self._catch_up()
        self._add_views()
        try:
            if any(it.type.name in _CHANGES for it in self._database.extract_statements(statement)):
                raise UsageError("The results are derived from the journal, and can only be read.")
            cursor = self._database.execute(statement, values)
            names = [column[0] for column in cursor.description] if cursor else []
            if len(set(names)) < len(names):
                raise UsageError("Two columns of the query have one name. Rename one with AS.")
            return (
                [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []
            )
        except duckdb.Error as error:
            raise UsageError(f"{error}\nThe tables are {', '.join([*TABLES, *VIEWS])}.") from None

    def about_cycles(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        """For the rules, which need not wait for the other tables."""
        self._catch_up_cycles()
        return self._database.execute(statement, values).fetchall()

    def publish(self, path: Path) -> None:
        self._catch_up()
        self._add_views()
        draft = path.with_suffix(".draft")
        for stale in (draft, Path(f"{draft}.wal")):
            stale.unlink(missing_ok=True)
        quoted = str(draft).replace("'", "''")
        try:
            # The old storage version is the one that DuckDB 1.x clients can open.
            self._database.execute(f"ATTACH '{quoted}' AS file (STORAGE_VERSION 'v1.0.0')")
            self._database.execute("COPY FROM DATABASE memory TO file (SCHEMA)")
            for table in TABLES:
                ((rows,),) = self._database.execute(f"SELECT count(*) FROM {table}").fetchall()
                self._database.execute(_copying(table, rows))
        except duckdb.Error as error:
            raise OSError(str(error)) from None
        finally:
            self._database.execute("DETACH DATABASE IF EXISTS file")
        Path(f"{path}.wal").unlink(missing_ok=True)  # a notebook's, which fits the old file only
        draft.replace(path)

    def _add_views(self) -> None:
        self._database.execute(
            ";".join(f"CREATE VIEW IF NOT EXISTS {name} AS {it}" for name, it in VIEWS.items())
        )

    def _catch_up(self) -> None:
        history, loaded = self._history, self._loaded
        # The open cycle's trials can still change, so they are loaded afresh each time.
        settled = len(history.trials) - len(history.open_cycle.trials if history.open_cycle else ())
        self._database.execute("DELETE FROM trials WHERE trial >= ?", [loaded["trials"]])
        self._insert(
            "trials", (_trial(it) for it in history.trials[loaded["trials"] :] if it.status)
        )
        loaded["trials"] = settled
        self._catch_up_cycles()
        self._append("holdout", history.verdicts, _verdict)
        self._append(
            "epochs",
            history.epochs,
            lambda it: (it.epoch, it.reason, it.frozen, it.sandbox, it.image, it.wall, it.minimise),
        )
        self._append("model_calls", history.model_calls, lambda it: _model_call(*it))
        self._append("relayed_calls", history.relayed, lambda it: (it[0], *astuple(it[1])))
        self._append("jobs", list(history.jobs.values()), _job)

    def _catch_up_cycles(self) -> None:
        self._append("cycles", self._history.cycles, lambda it: _cycle(it, self._history))

    def _append(self, table: str, items: Sequence[Item], row: Callable[[Item], Row]) -> None:
        self._insert(table, map(row, items[self._loaded[table] :]))
        self._loaded[table] = len(items)

    def _insert(self, table: str, rows: Iterable[Row]) -> None:
        # As one JSON value: binding rows one by one is far slower.
        columns = TABLES[table]
        if objects := [dict(zip(columns, row, strict=True)) for row in rows]:
            self._database.execute(
                f"INSERT INTO {table} SELECT unnest(it) FROM (SELECT unnest(from_json(?, ?)) AS it)",
                [msgspec.json.encode(value).decode() for value in (objects, [columns])],
            )


def _copying(table: str, rows: int) -> str:
    """DuckDB 2 writes a list or map column with no element in a way that 1.0 cannot read.

    A row with an element in each, written into every row group and then deleted, prevents that.
    """
    columns = TABLES[table]
    filled = {"]": "[0]", ")": "MAP {'': 0}"}
    padding = ", ".join(f"{filled.get(kind[-1], 'NULL')}::{kind}" for kind in columns.values())
    parts = (
        f"(FROM {table} LIMIT {_PADDED_EVERY} OFFSET {start}) UNION ALL SELECT {padding}"
        for start in range(0, rows + 1, _PADDED_EVERY)
    )
    return (
        f"INSERT INTO file.{table} {' UNION ALL '.join(parts)};"
        f"DELETE FROM file.{table} WHERE {next(iter(columns))} IS NULL"
    )


def _declared(columns: dict[str, str]) -> str:
    return ", ".join(f"{name} {kind}" for name, kind in columns.items())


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


def _cycle(it: Cycle, history: History) -> Row:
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
    spent = (len(it.trials), it.tokens, it.dollars, it.seconds, _utc(it.ended))
    return (*place, *_score(it.after.score), *moved, *probed, *ordered, *trust, *spent)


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


def _model_call(cycle: int, it: ModelReplied) -> Row:
    return (
        cycle,
        it.model,
        it.prompt_tokens,
        it.reply_tokens,
        it.dollars,
        it.estimated,
        it.cut_off,
    )
