"""Furnishes the new namespaces: loopback, an ordinary user, and that user's view of the checkout."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from hosts import CONTROLLER, HOME, HOSTS, SHARED, UID, USER, WORK, hand_over, sh
from support.project import REPOSITORY


def reveal(paths):
    """Python or the checkout may lie under a private folder. Only they are shown, and only in here."""
    for closed in sorted({it for path in paths for it in path.parents}):
        if not closed.stat().st_mode & 0o001:
            aside = Path(tempfile.mkdtemp(dir=WORK))
            sh("mount", "--rbind", closed, aside)
            sh("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed)
            for path in (it for it in paths if it.is_relative_to(closed)):
                path.mkdir(parents=True, exist_ok=True)
                sh("mount", "--rbind", aside / path.relative_to(closed), path)
            sh("umount", "--lazy", aside)


def replace_file(path, text):
    (copy := WORK / Path(path).name).write_text(text)
    sh("mount", "--bind", copy, path)


os.umask(0o022)
for folder in (CONTROLLER, SHARED, HOME / ".ssh"):
    folder.mkdir(parents=True)
shutil.copytree(WORK.parent / "cache", HOME / ".cache")
hand_over(CONTROLLER, SHARED, HOME)
sh("ip", "link", "set", "lo", "up")
sh("ip", "address", "add", f"{HOSTS['login']}/32", "dev", "lo")
sh("hostname", "login")
Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
others = [it for it in Path("/etc/passwd").read_text().splitlines() if not it.startswith("root:")]
users = [f"{name}:*:{uid}:{uid}::{HOME}:/bin/bash" for name, uid in (("root", 0), (USER, UID))]
replace_file("/etc/passwd", "\n".join([*users, *others, ""]))
replace_file("/etc/group", Path("/etc/group").read_text() + f"{USER}:x:{UID}:\n")
named = {"localhost": "127.0.0.1", **HOSTS}
replace_file("/etc/hosts", "".join(f"{address} {name}\n" for name, address in named.items()))
reveal([REPOSITORY, Path(sys.base_prefix)])
