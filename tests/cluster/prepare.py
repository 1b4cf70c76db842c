"""Fetches the libraries that goalrun sends to an SSH host, while there is still a network."""

import subprocess

from goalrun.placement import ssh
from goalrun.sandbox import wheels

python = subprocess.check_output(wheels.ASK_PYTHON, shell=True, text=True, env={"PATH": "/usr/bin"})
wheels.installed(ssh.requirements(), python.strip())
