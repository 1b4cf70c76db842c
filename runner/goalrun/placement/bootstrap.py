"""The first thing that an SSH host runs. It fetches goalrun from the controller, if need be, and starts it.

It arrives as text, so it uses the standard library only.
"""

import io
import os
import platform
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

GREETING = b"goalrun-node "  # whatever a login script has printed comes before it


def _say(words: str) -> None:
    os.write(1, b"\n" + GREETING + words.encode() + b"\n")


def main() -> None:
    _say(f"{platform.python_version()} {platform.machine()} {platform.libc_ver()[1]}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    runtime = cache / "goalrun/runtimes" / sys.stdin.buffer.readline().decode().strip()
    if not runtime.is_dir():
        _say("lacking")
        archive = sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))
        runtime.parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=runtime.parent)
        try:
            zipfile.ZipFile(io.BytesIO(archive)).extractall(draft)
            os.rename(draft, runtime)
        except OSError:
            shutil.rmtree(draft)
            if not runtime.is_dir():  # or another command got there first
                raise
    variables = {name: it for name, it in os.environ.items() if not name.startswith("PYTHON")}
    command = [sys.executable, "-P", "-m", "goalrun.placement.serving"]
    os.execve(sys.executable, command, variables | {"PYTHONPATH": str(runtime)})


if __name__ == "__main__":
    main()
