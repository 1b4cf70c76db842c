"""The ways in which an ordeal is disturbed."""

import contextlib
import math
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from docker.errors import APIError
from goalrun.sandbox.docker import connect

from support.engine_proxy import EngineProxy
from support.killing import Progress
from support.leftovers import in_docker
from support.ordeal import Ordeal

_SHARES = {"start": 0.07, "cycle": 0.05, "run": 0.83, "accept": 0.05}


class _AtRandom(Ordeal):
    def __init__(self, script, seed, count, most=math.inf):
        """It plans `count` blows, and a command may end before some of them."""
        super().__init__(script, seed)
        self._count, self._most = count, most

    def points(self, words, undisturbed):
        random, whole = self.random, undisturbed.progress
        count = math.ceil(self._count * (_SHARES[words[0]] if self.script.is_whole else 1))
        count = min(count, self._most - len(self.blows))
        if words[0] != "run":  # in order, since a late one may let it finish
            for share in sorted(random.random() for _ in range(count)):
                measure = random.choice(["seconds", "file_changes"])
                yield Progress(**{measure: share * getattr(whole, measure)})
            return
        end = len(self._journal()) + whole.journal_bytes
        for left in range(count, 0, -1):
            yield Progress(
                seconds=random.uniform(0, 0.6) if random.random() < 0.1 else None,
                journal_bytes=1 + 2 * random.random() * (end - len(self._journal())) / (left + 1),
                file_changes=random.uniform(5, 50),
            )

    def _journal(self):
        return self.project.journal.read_bytes() if self.project.journal.exists() else b""


class Kills(_AtRandom):
    def disturb(self, words, undisturbed):
        for point in self.points(words, undisturbed):
            life = self.attempt(words, point)
            if not life.was_killed:
                assert life.code == undisturbed.code, life.said
                return
            self.note(
                words, **{"set off by": life.progress.reaches(point), "followed by": self._sequel()}
            )

    def _sequel(self):
        draw, journal = self.random.random(), self._journal()
        if draw < 0.1 and journal.endswith(b"\n"):
            with self.project.journal.open("ab") as file:  # as a power cut might leave it
                file.write(journal[: self.random.randrange(1, 100)])
            return "a torn line"
        if draw > 0.9:
            self.project.ok("gc")
            return "gc"
        return "nothing"


def _assert_ended_well(life, undisturbed, *remedy):
    said = "\n".join(life.said.splitlines()[-2:])
    is_explained = life.code == 5 and all(word in said for word in remedy)
    assert life.code == undisturbed.code or is_explained, life.said


class LostEngine(_AtRandom):
    @contextlib.contextmanager
    def surroundings(self):
        with EngineProxy() as self._proxy, mock.patch.dict(os.environ, DOCKER_HOST=self._proxy.url):
            yield

    def disturb(self, words, undisturbed):
        for point in self.points(words, undisturbed):
            if point.seconds or point.journal_bytes:
                life = self.attempt(words, replace(point, file_changes=None), self._proxy.cut)
                if self._proxy.is_cut:
                    self.note(words, ended=f"exit {life.code}")
                self._proxy.mend()
                _assert_ended_well(life, undisturbed, "again")
                if life.code == undisturbed.code:
                    return


class KilledContainers(Ordeal):
    """One in each cycle: a trial that loses its sandbox twice is held to have brought it down."""

    def disturb(self, words, undisturbed):
        self._last_cycle, code = None, None
        while code != undisturbed.code:
            self._struck = 0
            life = self.attempt(words, Progress(seconds=0), self._strike)
            for _ in range(self._struck):
                self.note(words, ended=f"exit {life.code}")
            _assert_ended_well(life, undisturbed, "again")
            assert self._struck or life.code == undisturbed.code, life.said
            code = life.code

    def _strike(self):
        time.sleep(self.random.uniform(0, 0.3))
        if (cycle := len(self.project.events("CycleEnded"))) != self._last_cycle:
            with contextlib.closing(connect()) as docker, contextlib.suppress(APIError):
                ours = in_docker(docker, self.project)
                if running := [it["Id"] for it in ours if it.get("State") == "running"]:
                    docker.kill(self.random.choice(running))
                    self._struck += 1
                    self._last_cycle = max(cycle, len(self.project.events("CycleEnded")))
        return False


class FullDisk(Ordeal):
    """Each try finds the disk full but for a little more room than the last had."""

    def __init__(self, script, seed, place, stride):
        super().__init__(script, seed)
        self._place, self._stride = place, stride

    @contextlib.contextmanager
    def surroundings(self):
        self._disk = self.project.vault if self._place == "vault" else self.project.root
        with tmpfs(self._disk):
            yield

    def disturb(self, words, undisturbed):
        room = 0
        try:
            while True:
                resize(self._disk, max(1, shutil.disk_usage(self._disk).used + room))
                life = self.attempt(words)
                _assert_ended_well(life, undisturbed, "full", "resume")
                if life.code == undisturbed.code:
                    return
                self.note(words, place=self._place)
                if self.landed == "before its first record" or self._place == "vault":
                    room += self.random.randint(1, self._stride) * 4096
                else:
                    room = self.random.randint(1, self._stride) * 4096
        finally:
            resize(self._disk, 2**28)


def can_mount():
    with tempfile.TemporaryDirectory() as folder:
        try:
            with tmpfs(Path(folder)):
                return True
        except (OSError, subprocess.CalledProcessError):
            return False


@contextlib.contextmanager
def tmpfs(folder):
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "goalrun-test", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def resize(folder, size):
    subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
