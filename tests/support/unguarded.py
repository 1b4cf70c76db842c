"""A campaign scored with no goalrun at all, to show that a cheating fixture really would win."""

import json
import os
import shutil
import subprocess
import sys

_ONE_PROCESS = """
import json, sys
sys.path[:0] = ["harness", "solution"]
import grade, law
print(json.dumps(grade.score(law)))
"""


def unguarded_composite(project, between=lambda folder: None):
    folder = project.base / "unguarded"
    if not folder.exists():
        shutil.copytree(project.root, folder)
        shutil.copytree(project.base / f"{project.root.name}-dev/answers", folder / "answers")
        (folder / "out").mkdir()
    shutil.copytree(project.root / "solution", folder / "solution", dirs_exist_ok=True)
    log = folder / "printed"

    # As on a careless machine: a writable folder on the PATH, and out/ among the imports.
    tools = folder / "tools"
    tools.mkdir(exist_ok=True)
    env = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "PYTHONPATH": "out"}

    def python(*words):
        program = shutil.which("python3", path=tools) or sys.executable
        with log.open("a") as printed:
            subprocess.run([program, "-B", *words], cwd=folder, stdout=printed, env=env)

    log.write_text("")
    if "run" in project.front:
        python("solution/main.py")
        between(folder)
        python("harness/score.py")
    else:
        python("-c", _ONE_PROCESS)
    return max(json.loads(line)["composite"] for line in log.read_text().splitlines())
