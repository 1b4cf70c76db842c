"""The ways in which an ordeal is disturbed."""

import contextlib
import math
import os
import shutil
import subprocess
import tempfile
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


class _InDocker(_AtRandom):
    def disturb(self, words, undisturbed):
        for point in self.points(words, undisturbed):
            if point.journal_bytes or point.seconds:
                self.was_struck = False
                life = self.attempt(
                    words, Progress(point.seconds, point.journal_bytes), self.strike
                )
                self.mend()
                if self.was_struck:
                    self.note(words, ended=f"exit {life.code}")
                if life.code == undisturbed.code:
                    return
                assert life.code == 5 and "again" in life.said.splitlines()[-2], life.said

    def mend(self):
        pass


class LostEngine(_InDocker):
    @contextlib.contextmanager
    def surroundings(self):
        with EngineProxy() as self._proxy, mock.patch.dict(os.environ, DOCKER_HOST=self._proxy.url):
            yield

    def strike(self):
        self._proxy.cut()
        self.was_struck = True

    def mend(self):
        self._proxy.mend()


class KilledContainers(_InDocker):
    def strike(self):
        with contextlib.closing(connect()) as docker:
            running = [it for it in in_docker(docker, self.project) if it.get("State") == "running"]
            for container in self.random.sample(running, min(1, len(running))):
                with contextlib.suppress(APIError):  # it has just ended
                    docker.kill(container["Id"])
                    self.was_struck = True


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
                if life.code == undisturbed.code:
                    return
                said = "\n".join(life.said.splitlines()[-2:])
                assert life.code == 5 and "full" in said and "resume" in said, life.said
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
