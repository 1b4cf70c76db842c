"""An existing Ray cluster. Ray places the actors, and each is a node that runs one trial at a time."""

import contextlib
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from goalrun.background import in_background
from goalrun.errors import EnvironmentFaultError, UnfitNodeError, UsageError
from goalrun.placement.line import Line, LineLostError
from goalrun.placement.target import Target
from goalrun.sandbox.base import Limits
from goalrun.text import one_line, show_size

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ModuleNotFoundError:
    raise UsageError("--on ray needs Ray. Install it with `pip install 'goalrun[ray]'`.") from None

log = logging.getLogger(__name__)

_CALLS_AT_ONCE = 8  # a run, and the answers to its model calls
_LEAST_PATIENCE = 60
_TICK = 0.5


def _actor_class() -> Any:
    # Defined here so that it travels whole, and a node without goalrun can say so.
    class GoalrunNode:
        node: Any = None

        def where(self) -> str:
            return str(ray.get_runtime_context().get_node_id())

        def answer(self, message: bytes) -> bytes:
            from goalrun.placement.node import Node

            self.node = self.node or Node()
            return bytes(self.node.answer(message))

    return ray.remote(GoalrunNode)


class _Actor:
    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def exchange(self, message: bytes, patience: float | None) -> bytes:
        try:
            reply: bytes = ray.get(self._handle.answer.remote(message), timeout=patience)
        except RayTaskError as error:
            raise UnfitNodeError(
                f"goalrun does not run there ({error.cause!r}). Install it."
            ) from None
        except RayError as error:
            raise LineLostError(f"A Ray worker was lost ({type(error).__name__}).") from None
        return reply

    def close(self) -> None:
        if ray.is_initialized():
            ray.kill(self._handle)


def _nodes() -> list[dict[str, Any]]:
    return list(ray.nodes())  # type: ignore[no-untyped-call]


def _join(target: Target) -> None:
    address = target.address or os.environ.get("RAY_ADDRESS") or "auto"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    on_term = signal.getsignal(signal.SIGTERM)
    try:
        if target.address:  # Ray itself would try for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host, int(port)), 10).close()
        # Ray lets its workers import from the driver's folder, which must not be the campaign's.
        with contextlib.chdir("/"):
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except (RayError, OSError, RuntimeError, ValueError) as error:
        raise EnvironmentFaultError(
            f"The Ray cluster at {address} cannot be joined: {one_line(str(error), 500)} Run goalrun "
            "on one of its nodes, with its token in RAY_AUTH_TOKEN or ~/.ray/auth_token."
        ) from None
    finally:
        if signal.getsignal(signal.SIGTERM) is not on_term:
            signal.signal(signal.SIGTERM, on_term)


class RayCluster:
    def __init__(
        self,
        target: Target,
        outfit: Callable[[Line], None],
        limits: Limits,
        patience: float,
        note_pause: Callable[[float], None],
    ) -> None:
        self._outfit, self._limits, self._note_pause = outfit, limits, note_pause
        self._patience = max(patience, _LEAST_PATIENCE)
        self._joined = contextlib.ExitStack()
        if not ray.is_initialized():  # or a program that calls goalrun has joined
            _join(target)
            # Ray prints news of its nodes where results belong.
            self._joined.enter_context(contextlib.redirect_stdout(sys.stderr))
            self._joined.callback(ray.shutdown)
        self._class = _actor_class()
        self._changed = threading.Condition()
        self._actors: set[_Actor] = set()
        self._nodes: dict[Line, str] = {}
        self._idle: list[Line] = []
        self._turns: dict[str, threading.RLock] = defaultdict(threading.RLock)
        self._refused: dict[str, str] = {}  # why, by node
        self._waiting = self._pending = self._joining = 0
        self._fault: Exception | None = None

    @contextlib.contextmanager
    def borrowed(self, given_up: threading.Event) -> Iterator[Line]:
        line = self._take(given_up)
        try:
            yield line
        finally:
            with self._changed:
                if line.is_lost:
                    self._drop(line)
                else:
                    self._idle.append(line)
                self._changed.notify()

    def lines(self) -> list[Line]:
        with self._changed:
            return list(self._nodes)

    def turn_away(self, line: Line, error: EnvironmentFaultError) -> None:
        self._refuse(self._nodes[line], line.name, error)
        line.close()

    def close(self) -> None:
        with self._changed:
            self._fault = EnvironmentFaultError("The command has ended.")
        for closing in [in_background(it.close) for it in self.lines()]:
            closing.result()
        for actor in list(self._actors):
            actor.close()
        self._joined.close()

    def _drop(self, lost: Line) -> None:
        """With its idle neighbours, or one trial could meet each of them dead in turn."""
        alive = {it["NodeID"] for it in _nodes() if it["Alive"]} - {self._nodes.pop(lost)}
        for line in [it for it in self._idle if self._nodes[it] not in alive]:
            self._idle.remove(line)
            del self._nodes[line]
            in_background(line.close)

    def _take(self, given_up: threading.Event) -> Line:
        with self._changed:
            self._waiting += 1
            try:
                deserted = 0.0
                while not self._idle:
                    if self._fault or given_up.is_set():
                        raise self._fault or EnvironmentFaultError("The command has ended.")
                    self._ask_for_actors()
                    began = time.monotonic()
                    self._changed.wait(_TICK)
                    if self._nodes or self._joining:
                        deserted = 0
                    elif (deserted := deserted + time.monotonic() - began) > self._patience:
                        raise self._no_room()
                    else:
                        self._note_pause(began)
                return self._idle.pop()
            finally:
                self._waiting -= 1

    def _ask_for_actors(self) -> None:
        """Those that Ray has no room for stay pending, and so take up a node that joins later."""
        coming = self._pending + self._joining
        for _ in range(min(self._waiting - coming, max(2, len(self._nodes)) - self._pending)):
            self._pending += 1
            in_background(self._recruit)

    def _recruit(self) -> None:
        node = name = None
        try:
            actor, node = self._placed()
            name = next(it["NodeManagerAddress"] for it in _nodes() if it["NodeID"] == node)
            with contextlib.ExitStack() as unless_fit:
                unless_fit.callback(actor.close)
                if node not in self._refused:
                    self._outfit(line := Line(actor, f"Ray node {name}", self._turns[node]))
                    unless_fit.pop_all()
                    with self._changed:
                        self._nodes[line] = node
                        self._idle.append(line)
        except (LineLostError, RayError):
            time.sleep(_TICK)  # another is asked for
        except UnfitNodeError as error:
            self._refuse(str(node), f"Ray node {name}", error)
        except Exception as error:
            self._fault = self._fault or error
        finally:
            with self._changed:
                self._joining -= bool(node)
                self._pending -= not node
                self._changed.notify()

    def _placed(self) -> tuple[_Actor, str]:
        avoided = {"ray.io/node-id": f"!in({','.join(self._refused)})"} if self._refused else None
        with self._changed:
            if self._fault:  # after shutdown, Ray would start a cluster of its own
                raise self._fault
            handle = self._class.options(
                num_cpus=self._limits.cpus,
                memory=self._limits.memory,
                max_concurrency=_CALLS_AT_ONCE,
                label_selector=avoided,
            ).remote()
            self._actors.add(actor := _Actor(handle))
            where = handle.where.remote()
        node: str = ray.get(where)
        with self._changed:
            self._pending, self._joining = self._pending - 1, self._joining + 1
        return actor, node

    def _refuse(self, node: str, name: str, error: EnvironmentFaultError) -> None:
        with self._changed:
            if node not in self._refused:
                self._refused[node] = f"{name} cannot run this campaign. {error}"
                log.warning("%s", self._refused[node])
            able = {it["NodeID"] for it in _nodes() if it["Alive"] and it["Resources"].get("CPU")}
            if able <= self._refused.keys():
                self._fault = EnvironmentFaultError(f"No Ray node is left. {self._refused[node]}")

    def _no_room(self) -> EnvironmentFaultError:
        return EnvironmentFaultError(
            f"For {self._patience:g} s no Ray node has had {self._limits.cpus} CPU and "
            f"{show_size(self._limits.memory)} free. Nothing was counted. Check `ray status`, then "
            "run this again."
        )
