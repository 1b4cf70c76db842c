"""PID 1's view of its sandbox: what a job is using, and whether anything outlived it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import io
import os
import resource
import signal

_PR_SET_DUMPABLE = 4
_INODE_BYTES = 1024
_CGROUP_FILES = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_OOM_COUNTERS = list(filter(lambda it: os.access(it, os.R_OK), _CGROUP_FILES))
_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
_prctl = ctypes.CDLL(None, use_errno=True).prctl


def set_dumpable(dumpable: bool) -> None:
    """A process that is not dumpable cannot be traced, nor its memory or descriptors opened."""
    if _prctl(_PR_SET_DUMPABLE, int(dumpable), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl(PR_SET_DUMPABLE)")


def _read(path: str) -> str:
    try:
        with io.FileIO(path) as file:
            return file.readall().decode("ascii", "replace")
    except OSError:  # the process has ended
        return ""


@functools.cache
def held(path: str) -> int:
    """Opened once. On some engines each walk from the root is a round trip to another process."""
    return os.open(path, os.O_RDONLY)


def _reread(path: str) -> str:
    text = b""
    with contextlib.suppress(FileNotFoundError):  # this kernel has no such file
        while more := os.pread(held(path), 2**16, len(text)):
            text += more
    return text.decode("ascii", "replace")


def _field(text: str, name: str) -> int:
    _, found, rest = text.partition(f"\n{name}")
    return int(rest.split(None, 1)[0]) if found else 0


def oom_kills() -> int:
    return sum(_field(_reread(path), "oom_kill ") for path in _OOM_COUNTERS)


def disk_used(folders: list[str]) -> int:
    usage = map(os.statvfs, map(held, folders))
    return sum(
        (u.f_blocks - u.f_bfree) * u.f_frsize + (u.f_files - u.f_ffree) * _INODE_BYTES
        for u in usage
    )


def _threads() -> list[list[str]]:
    """Each process's threads, as folders of /proc."""
    found = []
    for pid in os.listdir(held("/proc")):
        if pid.isdigit() and pid != "1":
            with contextlib.suppress(OSError):
                found.append([f"/proc/{tid}" for tid in os.listdir(f"/proc/{pid}/task")])
    return [threads for threads in found if threads]


def _resident(thread: str) -> int:
    return _field(_read(f"{thread}/status"), "VmRSS:") * 1024


def _shared_segments() -> int:
    header, *rows = [row.split() for row in _reread("/proc/sysvipc/shm").splitlines()] or [[]]
    return sum(int(row[header.index("rss")]) for row in rows if row[header.index("nattch")] == "0")


def limit_passed(memory: int, disk: int, processes: int, scratch: list[str]) -> str | None:
    files = disk_used(scratch)
    if files >= disk:
        return "disk"
    running = _threads()
    if sum(map(len, running)) >= processes:
        return "processes"
    # The last thread, because a first thread that has exited reports no memory.
    sizes = {threads[-1]: _resident(threads[-1]) for threads in running}
    room = memory - files - _shared_segments()
    if sum(sizes.values()) > room:
        # Forked processes share pages. Counting each page once is slow, so only now.
        shares = (
            _field(_read(f"{thread}/smaps_rollup"), "Pss:") * 1024 or _resident(thread)
            for thread in sizes
        )
        if sum(shares) > room:
            return "memory"
    return None


def kill_everything() -> None:
    while True:
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        try:
            os.waitpid(-1, 0x40000000)  # __WALL: children made by a raw clone() too
        except ChildProcessError:
            return


def _remove_tree(path: str) -> None:
    import shutil  # late: it brings three compression libraries, which every fork would map

    shutil.rmtree(path)


def empty(folders: list[str]) -> None:
    """What cannot be removed shows in the fingerprint, and the sandbox is then thrown away."""
    for folder in folders:
        with contextlib.suppress(OSError, RecursionError):
            for entry in list(os.scandir(held(folder))):
                remove = _remove_tree if entry.is_dir(follow_symlinks=False) else os.unlink
                remove(f"{folder}/{entry.name}")
            os.utime(held(folder))


def fingerprint(folders: list[str]) -> list[object]:
    """The state that a job could leave behind for the next one."""
    state: list[object] = [
        list(map(resource.getrlimit, _LIMITS)),
        os.getpriority(os.PRIO_PROCESS, 0),
        os.sched_getscheduler(0),
        os.sched_getaffinity(0),
        [_reread(f"/proc/sysvipc/{kind}") for kind in ("shm", "sem", "msg")],
    ]
    for folder in folders:
        try:
            fd = held(folder)
            state += [os.stat(fd).st_mode, os.listdir(fd), os.listxattr(fd)]
        except OSError as error:
            state.append(error.errno)
    return state
