"""Runs a test's work in a process whose memory and CPU time the kernel caps."""

import multiprocessing
import os
import resource
from concurrent.futures import ProcessPoolExecutor

MEMORY, CPU_SECONDS = 1536 * 2**20, 20

# Not a fork of pytest itself, whose threads and memory would come along.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    ["pytest", "numpy", "jsonschema", "goalrun.cli.cycles", "goalrun.loop"]
)


def _cap(environment):
    os.environ.clear()
    os.environ.update(environment)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def capped(function, *arguments):
    """Its result or exception. Past a cap, that is MemoryError or BrokenProcessPool."""
    with ProcessPoolExecutor(1, _forks, _cap, (dict(os.environ),)) as pool:
        return pool.submit(function, *arguments).result()
