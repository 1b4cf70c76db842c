"""Machines made of namespaces, each with its own address, processes, home folder and /run."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

from support.project import wait_for

if "CLUSTER_WORK" not in os.environ or (
    len(socket.if_nameindex()) > 1 and socket.gethostname() != "login"
):
    sys.exit("These start services, so they run only inside `make test-cluster`.")

WORK = Path(os.environ["CLUSTER_WORK"])
CONTROLLER, SHARED, HOME = WORK / "controller", WORK / "shared", WORK / "home"
USER, UID = "tester", 4711
HOSTS = {"login": "10.77.0.1", "one": "10.77.0.11", "two": "10.77.0.12", "three": "10.77.0.13"}
AS_USER = ("setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups")
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
VARIABLES = {
    "PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}",
    "HOME": str(HOME),
    "USER": USER,
}


def sh(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def hand_over(*folders):
    """Only what is not yet theirs, since a change of owner counts as a write."""
    sh("find", *folders, "!", "-uid", UID, "-exec", "chown", "-h", f"{UID}:{UID}", "{}", "+")


def start(name, *words, **variables):
    with (WORK / f"{name}.log").open("ab") as log:
        return subprocess.Popen(
            list(map(str, words)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=VARIABLES | variables,
        )


def answers(host, port):
    with contextlib.suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Host:
    def __init__(self, name, hidden=()):
        self.name, self.address, self._hidden = name, HOSTS[name], hidden
        self.home = WORK / f"{name}-home"
        self.home.mkdir()
        hand_over(self.home)
        self.pid = None

    def power_on(self):
        kinds = ("--net", "--pid", "--uts", "--mount", "--fork", "--kill-child", "--mount-proc")
        # A shell, because a first process must reap orphans.
        self._holder = start(self.name, "unshare", *kinds, "sh", "-c", "sleep infinity; :")
        children = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children")
        self.pid = int(wait_for(children.read_text))
        wait_for(lambda: Path(f"/proc/{self.pid}/comm").read_text() == "sh\n")
        self._cable = f"to-{self.pid}"
        sh(
            "ip",
            "link",
            "add",
            self._cable,
            "type",
            "veth",
            "peer",
            "name",
            "eth0",
            "netns",
            self.pid,
        )
        self.plug_in()
        steps = [
            f"hostname {self.name}",
            "ip link set lo up",
            f"ip address add {self.address}/32 dev eth0",
            "ip link set eth0 up",
            f"ip route add 10.77.0.0/24 via {HOSTS['login']} dev eth0 onlink",
            "mount -t tmpfs -o mode=755 tmpfs /run",
            f"mount --bind {self.home} {HOME}",
            *(f"mount -t tmpfs -o mode=1777 tmpfs {shlex.quote(str(it))}" for it in self._hidden),
        ]
        self.sh("sh", "-ec", "\n".join(steps))
        return self

    def power_off(self):
        os.kill(self.pid, signal.SIGKILL)
        self._holder.wait()
        self.pid = None

    def plug_in(self):
        sh("ip", "link", "set", self._cable, "up")
        sh("ip", "route", "replace", self.address, "dev", self._cable, "src", HOSTS["login"])

    def sh(self, *words):
        return sh(*self._inside, *words, env=VARIABLES, cwd="/")

    def start(self, *words, **variables):
        return start(self.name, *self._inside, *words, **variables)

    @contextlib.contextmanager
    def with_program(self, path, script):
        """Stands in for one of its programs meanwhile."""
        (stand_in := self.home / "stand-in").write_text(f"#!/bin/sh\n{script}\n")
        stand_in.chmod(0o755)
        self.sh("mount", "--bind", stand_in, path)
        try:
            yield
        finally:
            self.sh("umount", path)
            stand_in.unlink()

    def runs(self, pid):
        own = self.pid and Path(f"/proc/{self.pid}/ns/pid").readlink()
        while pid > 1 and Path(f"/proc/{pid}/ns/pid").readlink() != own:
            pid = parent_of(pid)
        return pid > 1

    def files_holding(self, text):
        words = ["grep", "-rlsF", "--exclude-dir=images", "--", text, self.home]
        return subprocess.run(words, capture_output=True, text=True).stdout.splitlines()

    @property
    def _inside(self):
        return "nsenter", "--target", self.pid, "--net", "--pid", "--uts", "--mount"
