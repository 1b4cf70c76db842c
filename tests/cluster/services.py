"""A real sshd with a Docker engine of its own, a real Slurm and a real Ray cluster."""

import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from goalrun.placement.target import target_of
from goalrun.sandbox.base import Limits
from hosts import (
    AS_USER,
    CONTROLLER,
    HOME,
    HOSTS,
    SYSTEM_PATH,
    USER,
    VARIABLES,
    WORK,
    Host,
    answers,
    hand_over,
    sh,
    start,
)
from support.project import REPOSITORY, wait_for


class Here:
    on = "here"


class Ssh:
    """The host has neither the campaign, nor the vault, nor goalrun, nor any image."""

    on = "ssh://gpu-box"

    def __init__(self):
        self.host = host = Host("one", hidden=[CONTROLLER, REPOSITORY])
        self.hosts, own = [host], HOME / ".ssh"
        for key in (own / "key", WORK / "host-key"):
            sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        shutil.copy(own / "key.pub", WORK / "authorised")
        (own / "known_hosts").write_text(f"[one]:2222 {(WORK / 'host-key.pub').read_text()}")
        (own / "config").write_text(
            f"Host gpu-box\nHostName one\nPort 2222\nUser {USER}\nIdentityFile ~/.ssh/key\n"
        )
        (host.home / ".bashrc").write_text("printf 'Welcome to the GPU box'\n")
        hand_over(HOME)
        # Root takes that folder's settings only if they are its own. Any user accepts root's.
        os.chown(own / "config", 0, 0)
        self.boot(host)

    def boot(self, host):
        host.power_on().sh("mkdir", "/run/sshd")
        self.start_docker()
        options = {
            "ListenAddress": f"{host.address}:2222",
            "HostKey": WORK / "host-key",
            "AuthorizedKeysFile": WORK / "authorised",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "SetEnv": f"PATH={SYSTEM_PATH}",
        }
        host.start(
            "/usr/sbin/sshd", "-De", "-f/dev/null", *(f"-o{k}={v}" for k, v in options.items())
        )
        wait_for(lambda: answers("one", 2222) and self.docker("info").returncode == 0)

    def lose(self, host):
        host.power_off()
        self.boot(host)

    def fleet(self, outfit):
        from goalrun.placement.ssh import SshHost

        return SshHost(target_of(self.on), outfit)

    def start_docker(self):
        (settings := WORK / "daemon.json").write_text("{}")
        words = [f"--data-root={WORK}/docker", f"--config-file={settings}", f"--group={USER}"]
        self.host.start("dockerd", *words, "--bridge=none", "--iptables=false", "--ip6tables=false")

    def docker(self, *words):
        address = f"unix:///proc/{self.host.pid}/root/run/docker.sock"
        return subprocess.run(["docker", "-H", address, *words], capture_output=True, text=True)


class Slurm:
    """Two nodes that share the controller's files, and have no Docker. It keeps no accounts."""

    on = "slurm"

    def __init__(self):
        self.hosts = [Host("one"), Host("two")]
        self.folder = WORK / "slurm"
        self.folder.mkdir()
        self._start_munge()
        self.configure()
        os.environ["SLURM_CONF"] = VARIABLES["SLURM_CONF"] = str(self.folder / "slurm.conf")
        self.start_controller()
        for host in self.hosts:
            self.boot(host)

    def configure(self, **changes):
        folder = self.folder
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": "login",
            "SlurmUser": "root",
            "AuthInfo": f"socket={folder}/munge.socket",
            "StateSaveLocation": folder / "state",
            "SlurmctldPidFile": folder / "pid",
            "SlurmdSpoolDir": folder / "spool-%n",
            "SlurmdPidFile": "/run/slurmd.pid",
            "ProctrackType": "proctrack/linuxproc",
            "TaskPlugin": "task/none",
            "MpiDefault": "none",
            "MailProg": "/bin/true",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU_Memory",
            "SlurmdParameters": "config_overrides",
            "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
            "JobAcctGatherType": "jobacct_gather/linux",
            "JobAcctGatherFrequency": "task=1",
            "JobAcctGatherParams": "OverMemoryKill",
            "PreemptType": "preempt/partition_prio",
            "PreemptMode": "CANCEL",
            "EnforcePartLimits": "ALL",
            "GresTypes": "gpu",
            "ReturnToService": 2,
            "MessageTimeout": 3,
            "KillWait": 2,
            "NodeName": "one,two CPUs=2 RealMemory=16000 Gres=gpu:model:2",
        } | changes
        lines = [f"{name}={value}" for name, value in settings.items()]
        lines += [
            "PartitionName=main Nodes=ALL Default=YES MaxTime=12:00:00 PriorityTier=1",
            "PartitionName=urgent Nodes=ALL PriorityTier=2",
        ]
        (folder / "slurm.conf").write_text("\n".join([*lines, ""]))
        (folder / "gres.conf").write_text("Name=gpu Type=model File=/dev/nvidia[0-1]\n")

    def start_controller(self, *words):
        self.controller = start("slurmctld", "slurmctld", "-D", *words)
        wait_for(lambda: answers("login", 6817))

    def forget_jobs(self):
        """As it does by itself five minutes after each has ended."""
        self.controller.terminate()
        self.controller.wait()
        self.start_controller("-c")
        assert not sh("squeue", "-h", "-t", "all")
        wait_for(lambda: sh("sinfo", "-h", "-p", "main", "-o", "%t") == "idle")

    def lose(self, host):
        host.power_off()
        # Slurm does this by itself after five minutes of silence.
        sh("scontrol", "update", f"NodeName={host.name}", "State=DOWN", "Reason=silent")

    def boot(self, host):
        host.power_on()
        # Stand-ins for two GPUs, in a /dev of the node's own.
        host.sh("sh", "-ec", _OWN_DEVICES)
        shutil.rmtree(self.folder / f"spool-{host.name}", ignore_errors=True)
        resume = ["scontrol", "update", f"NodeName={host.name}", "State=RESUME"]
        subprocess.run(resume, capture_output=True)  # which fails unless it was down
        host.start("slurmd", "-D", "-N", host.name)
        wait_for(
            lambda: sh("sinfo", "-h", "-n", host.name, "-p", "main", "-o", "%t") in ("idle", "mix")
        )

    def _start_munge(self):
        folder = self.folder
        sh("mungekey", "--keyfile", folder / "munge.key")
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        start(
            "munged",
            "munged",
            "-Ff",
            *(f"--{it}={folder}/munge.{end}" for it, end in files.items()),
        )
        wait_for((folder / "munge.socket").exists)


_OWN_DEVICES = """
    mkdir /run/dev; cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /run/dev
    for it in nvidia0 nvidia1 nvidiactl; do cp -a /dev/null /run/dev/$it; done
    mkdir -m 1777 /run/dev/shm; ln -s /proc/self/fd /run/dev/fd; mount --bind /run/dev /dev
"""


class Ray:
    """The controller's node has no CPU to give. The two others have no Docker, and none of its files."""

    on = "ray"

    def __init__(self):
        self.hosts = [Host(it, hidden=[CONTROLLER, WORK / "tmp"]) for it in ("one", "two")]
        shared = {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ADDRESS": f"{HOSTS['login']}:6379",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_TMPDIR": str(WORK / "tmp"),
            "RAY_worker_niceness": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_timeout_ms": "3000",
            "RAY_health_check_initial_delay_ms": "0",
        }
        os.environ.update(shared)
        VARIABLES.update(shared, PYTHONUNBUFFERED="1")
        (WORK / "tmp").mkdir()
        for home in (HOME, *(it.home for it in self.hosts)):
            (home / "ray_bootstrap_config.yaml").write_text("{}")  # or it asks which cloud this is
        hand_over(WORK / "tmp")
        start(
            "ray",
            *self._starting("login", 0),
            "--head",
            "--include-dashboard=false",
            RAY_ADDRESS="",
        )
        wait_for(lambda: self._has_started("ray", 0))
        for host in self.hosts:
            self.boot(host, wait=False)
        wait_for(lambda: all(self._has_started(it.name, 0) for it in self.hosts))

    def boot(self, host, wait=True):
        before = self._starts(host.name)
        host.power_on().start(
            *self._starting(host.name, 1), f"--address={VARIABLES['RAY_ADDRESS']}"
        )
        wait_for(lambda: not wait or self._has_started(host.name, before))

    def lose(self, host):
        host.power_off()

    def fleet(self, outfit):
        from goalrun.placement.ray_cluster import RayCluster

        return RayCluster(target_of(self.on), outfit, Limits(), 0, lambda _: None)

    def _starting(self, name, cpus):
        words = [
            *AS_USER,
            Path(sys.executable).with_name("ray"),
            "start",
            "--block",
            f"--num-cpus={cpus}",
        ]
        return [
            *words,
            f"--node-ip-address={HOSTS[name]}",
            f"--memory={2**33}",
            f"--object-store-memory={10**8}",
        ]

    def _has_started(self, name, before):
        return self._starts(name) > before

    def _starts(self, name):
        log = WORK / f"{name}.log"
        return log.read_text().count("Ray runtime started") if log.exists() else 0
