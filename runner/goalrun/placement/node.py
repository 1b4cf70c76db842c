"""goalrun on another machine. It answers a controller's calls, from any thread, and writes no journal."""

import contextlib
import dataclasses
import os
import platform
import queue
import threading
import traceback
from collections import deque
from concurrent.futures import Future
from pathlib import Path
from weakref import WeakValueDictionary

import msgspec
import platformdirs

from goalrun.background import in_background
from goalrun.errors import EnvironmentFaultError, GoalrunError, UnfitNodeError, blaming_the_node
from goalrun.jobs.order import Fault, Receipt
from goalrun.placement import messages as said
from goalrun.placement.bench import Bench
from goalrun.placement.depot import Depot, LackingError
from goalrun.placement.node_jobs import NodeJobs
from goalrun.placement.software import engine_for, leased_cores, only_on
from goalrun.placement.wiping import wiped_after
from goalrun.sandbox import gpus, outputs, packages
from goalrun.sandbox.base import Engine
from goalrun.sandbox.choose import check_confinement
from goalrun.sandbox.stage import Stage
from goalrun.scoring.measurement import Task
from goalrun.storage.snapshots import File, Kind, Snapshot

_RECENT_TASKS = 32


def node_home() -> Path:
    home = platformdirs.user_cache_path("goalrun") / "node"
    home.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    return home.resolve()


class Node:
    def __init__(self) -> None:
        packages.never_install()
        self._home = node_home()
        self._held = contextlib.ExitStack()
        # By host, since locks may not hold across a shared home folder.
        self._stage = Stage(self._home / f"stages-{platform.node()}")
        self._held.callback(self._stage.close)
        self._held.enter_context(wiped_after(self._stage.path))
        self._depot = Depot(self._home, self._stage.folder())
        self._jobs = NodeJobs(self._home)
        self._engine: Engine | None = None
        self._gpus = gpus.Wanted()
        self._benches: dict[str, Bench] = {}
        self._runs: dict[str, queue.SimpleQueue[said.News | Exception]] = {}
        self._unanswered: dict[str, Future[said.Answered]] = {}
        self._files = WeakValueDictionary[str, File]()
        self._recent: deque[list[File]] = deque(maxlen=_RECENT_TASKS)
        self._closing = threading.Lock()

    def answer(self, message: bytes) -> bytes:
        try:
            value = self._dispatch(said.decode(message, said.Call))
            reply = said.Reply(msgspec.Raw(said.encode(value)))
        except LackingError as error:
            reply = said.Reply(lacking=error.lacking)
        except (EnvironmentFaultError, OSError) as error:
            reply = said.Reply(fault=Fault.of(UnfitNodeError(str(error))))
        except GoalrunError as error:
            reply = said.Reply(fault=Fault.of(error))
        except Exception:
            reply = said.Reply(fault=Fault.of(EnvironmentFaultError(traceback.format_exc(-3))))
        return said.encode(reply)

    def close(self) -> None:
        with self._closing, self._held:
            while self._benches:
                self._held.callback(self._benches.popitem()[1].close)

    def _dispatch(self, call: said.Call) -> object:
        match call:
            case said.Measure():
                return self._measure(call)
            case said.Wait():
                return self._next_news(call.run)
            case said.Answered():
                self._unanswered.pop(call.id).set_result(call)
            case said.Hello():
                return said.Facts(
                    platform.node(), platform.machine(), os.cpu_count() or 1, said.own_build()
                )
            case said.Open():
                return self._open(call)
            case said.Put():
                depot = self._benches[call.secret_of].secrets if call.secret_of else self._depot
                for chunk in call.chunks:
                    depot.put(chunk)
            case said.Kit():
                if call.id not in self._benches:
                    self._benches[call.id] = Bench(call, self._stage, self._depot, self._unanswered)
                self._benches[call.id].unpack()
            case said.Forget():
                if bench := self._benches.pop(call.kit, None):
                    bench.close()
            case said.Start():
                self._benches[call.kit].start(self._opened, call)
            case said.Run():
                return self._benches[call.kit].run(call.job)
            case said.Launch():
                order = dataclasses.replace(call.order, task=self._task_of(call.errand))
                self._jobs.launch(call.job, order, self._benches[call.kit], self._opened)
            case said.Look():
                return self._jobs.look(call)
            case said.Fetch():
                bench = self._benches.get(call.owner)
                return _part_of(
                    bench.out if bench else self._jobs.named(call.owner).out, call.offset
                )
            case said.Drop():
                self._jobs.drop(call.job)
            case said.Close():
                self.close()
        return None

    @property
    def _opened(self) -> Engine:
        assert self._engine
        return self._engine

    def _open(self, call: said.Open) -> said.Software | None:
        with blaming_the_node(), contextlib.ExitStack() as held:
            gpus.candidates(call.gpus)
            with only_on(held.enter_context(leased_cores(call.own_cores, self._home / "cores"))):
                engine = engine_for(call, self._home, self._stage, self._depot)
            if not engine:
                return None
            held.callback(engine.close)
            check_confinement(engine)
            self._held.push(held.pop_all())
        self._engine, self._gpus = engine, call.gpus
        return call.software if call.software.image else said.Software(engine.name, engine.image)

    def _measure(self, call: said.Measure) -> said.News:
        task, bench = self._task_of(call.errand), self._benches[call.kit]
        cards = gpus.unleased(self._gpus) if call.only_prepare else None
        news = self._runs[call.run] = queue.SimpleQueue()

        def run() -> None:
            try:
                measured = bench.measure(self._opened, task, cards, news)
                news.put(said.News(Receipt.of(measured, None) if measured else None))
            except Exception as error:
                news.put(error)

        in_background(run, threaded=bench.may_call_a_model)
        return self._next_news(call.run)

    def _next_news(self, run: str) -> said.News:
        news = self._runs[run].get()
        if isinstance(news, Exception) or not news.asking:
            del self._runs[run]
        if isinstance(news, Exception):
            raise news
        return news

    def _task_of(self, errand: said.Errand) -> Task:
        named = {name for _, name in (*errand.solution.values(), *(errand.earlier or {}).values())}
        files = {it.checksum: it for it in map(File, errand.enclosed)}
        files |= {name: file for name in named if (file := self._files.get(name))}
        files |= {name: File(it) for name, it in self._depot.read(named - files.keys()).items()}
        self._files.update(files)
        self._recent.append(list(files.values()))

        def snapshot(entries: dict[str, tuple[Kind, str]]) -> Snapshot:
            return Snapshot(
                {at: File(files[name].data, kind) for at, (kind, name) in entries.items()}
            )

        earlier = None if errand.earlier is None else snapshot(errand.earlier)
        return dataclasses.replace(errand.task, solution=snapshot(errand.solution), earlier=earlier)


def _part_of(out: Path, offset: int) -> bytes:
    archive = out.with_suffix(".tar")
    if not offset:
        outputs.pack(out, archive)
    with archive.open("rb") as file:
        return os.pread(file.fileno(), said.CHUNK, offset)
