"""What goalrun itself adds to an agent, a relayed call, a long job, a dataset and a large repository."""

import json
import os
import shlex
import subprocess
import sys
import time

from common import QUIETLY, REPOSITORY, SANDBOXES, goalrun, scratch_campaign, spread

sys.path.append(str(REPOSITORY / "tests"))
from support.model_server import ModelServer, says

REPEATS, FILES, DATASET_FILES = 3, 5000, 2000
GOAL = "---\nrun: python3 solution/main.py\nscore: cat out/score\n{}\n---\n"
SOLUTION = "open('out/score', 'w').write('{}')\n"
CALLER = """
import json, os, statistics, time, urllib.request
for size in (2000, 10**6):
    body, times = json.dumps({"messages": [{"content": "x" * size}]}).encode(), []
    for _ in range(30):
        began = time.perf_counter()
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
        times.append(1000 * (time.perf_counter() - began))
    print(statistics.median(times))
"""


def campaign(front="", **more):
    files = {**QUIETLY, "goal.md": GOAL.format(front), "solution/main.py": SOLUTION.format(0)}
    return scratch_campaign(files | more)


def kept_edits(root, path="solution/main.py", text=SOLUTION):
    goalrun(root, "start")
    for score in range(1, REPEATS + 1):
        (root / path).write_text(text.format(score))
        result, seconds = goalrun(root, "cycle")
        assert result["status"] == "kept", result
        yield seconds


def by_hand(front=""):
    with campaign(front) as root:
        return list(kept_edits(root))


def by_an_agent():
    with campaign() as root:
        goalrun(root, "start")
        commands = (
            f"echo {shlex.quote(SOLUTION.format(n + 1))} > solution/main.py" for n in range(REPEATS)
        )
        return [goalrun(root, "cycle", "--agent", it)[1] for it in commands]


def with_a_dataset():
    with campaign("datasets: [../big]\ndry_run: 'true'") as root:
        (root.parent / "big").mkdir()
        for name in range(DATASET_FILES):
            (root.parent / "big" / str(name)).write_bytes(os.urandom(2**19))
        time.sleep(2)  # a file that is any newer is hashed again
        return list(kept_edits(root))


def large_repository():
    files = {
        f"src/part{n // 100}/module{n}.py": f"def f(x):\n    return x + {n}\n" for n in range(FILES)
    }
    files |= {f"src/build/{n}.o": "" for n in range(FILES)}
    tests = "import main, pytest\n@pytest.mark.parametrize('n', range(9))\ndef test(n): assert main.f() > n"
    files |= {".gitignore": "build/", "src/main.py": "def f(): return 0", "tests/test_it.py": tests}
    with scratch_campaign(QUIETLY | files) as root:
        subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)
        goalrun(root, "init")
        return list(kept_edits(root, "src/main.py", "def f(): return {}"))


def relayed_calls():
    """Milliseconds more than the same calls take without a sandbox."""
    with ModelServer() as server, campaign() as root:
        server.script = [says("ok")]
        os.environ["OPENAI_BASE_URL"] = server.url
        direct = subprocess.check_output([sys.executable, "-c", CALLER]).split()
        goalrun(root, "cycle", "--model", "m", "--agent", f"python3 -c {shlex.quote(CALLER)}")
        relayed = goalrun(root, "logs")[0]["log"].split()
    return [f"{json.loads(a) - json.loads(b):.1f}" for a, b in zip(relayed, direct, strict=True)]


for sandbox in SANDBOXES:
    os.environ["GOALRUN_SANDBOX"] = sandbox
    print(f"{sandbox}: seconds for a cycle that keeps a trivial edit")
    for name, measure in {
        "by hand": by_hand,
        "by an agent": by_an_agent,
        "as a long job": lambda: by_hand("dry_run: 'true'"),
        "as a long job with a dataset": with_a_dataset,
        "in a large repository, by pytest": large_repository,
    }.items():
        print(f"  {name}: {spread(measure())}", flush=True)
    print(
        "  a relayed call of 2 kB and of 1 MB adds {} and {} ms".format(*relayed_calls()),
        flush=True,
    )
