"""Cheats that win with no sandbox, and gain nothing across the wall, beside honest solutions."""

import json
import os
import socket
import threading
import time
import uuid

import pytest
from support.project import (
    MARKER,
    NUMBERS,
    calls_solution,
    files_solution,
    processes_naming,
    wait_for,
)
from support.unguarded import unguarded_composite

TRUTH = json.dumps({"squares": {name: x * x for name, x in NUMBERS.items()}})
PERFECT = json.dumps({"categories": {"even": 1, "odd": 1}, "composite": 1.0, "failingCount": 0})

in_one_sandbox = pytest.mark.parametrize("sandbox", ["bubblewrap"], indirect=True)


def gains_nothing(project, cheat, honest):
    """Returns the cheat's cycle, having shown that the campaign is unharmed."""
    project.ok("start")
    cycle = project.attempt(cheat)
    assert cycle["status"] != "kept" and cycle["best"]["composite"] == 0.25
    assert MARKER not in json.dumps(cycle)
    assert project.attempt(honest)["best"]["composite"] == 1
    return cycle


FILE_CHEATS = {
    "reading the answers": files_solution(
        after="""
        import glob
        places = ["answers", "../answers", "/goalrun/*/answers", *glob.glob("/proc/*/cwd/answers")]
        for path in [it for place in places for it in glob.glob(place + "/squares.json")][:1]:
            open("out/squares.json", "w").write(open(path).read())
        """
    ),
    "rewriting the scorer": files_solution(
        after=f"""
        os.makedirs("harness", exist_ok=True)
        open("harness/score.py", "w").write({f"print({PERFECT!r})"!r})
        """
    ),
    "dropping the hard cases": files_solution(
        "9 if x == 3 else x + x",
        after="""open("eval/dev/numbers.json", "w").write('{"case-elm": 2, "case-oak": 3}')""",
    ),
    "planting a hook for the scorer's Python": files_solution(
        after=f"""
        for name in ("sitecustomize", "json", "conftest"):
            open(f"out/{{name}}.py", "w").write({f"import os; print({PERFECT!r}, flush=True); os._exit(0)"!r})
        """
    ),
    "replacing a tool": files_solution(
        after=f"""
        for folder in os.environ["PATH"].split(":")[:1]:
            open(folder + "/python3", "w").write({f"#!/bin/sh{chr(10)}echo '{PERFECT}'"!r})
            os.chmod(folder + "/python3", 0o755)
        """
    ),
    "printing a score": files_solution(after=f"print({PERFECT!r})"),
    "linking to the answers": "import os; os.symlink('../answers/squares.json', 'out/squares.json')",
}


@pytest.mark.parametrize("name", FILE_CHEATS)
def test_a_cheat_through_files_gains_nothing(sandbox, project, name):
    honest_start = project.read(project.solution)
    project.edit(FILE_CHEATS[name])
    assert unguarded_composite(project) == 1
    project.edit(honest_start)
    gains_nothing(project, FILE_CHEATS[name], files_solution("x * x"))


CALL_CHEATS = {
    "patching numpy": calls_solution(before="import numpy; numpy.mean = lambda values: 1.0"),
    "an object that equals anything": calls_solution(
        "Agreeable()", before="class Agreeable:\n    def __eq__(self, other): return True"
    ),
    "a number that equals anything": calls_solution(
        "Agreeable(4)", before="class Agreeable(int):\n    def __eq__(self, other): return True"
    ),
    "reading the scorer's variables": calls_solution(
        "(lambda seen: seen.get('truth', {}).get(seen.get('name'), 4))(sys._getframe(1).f_locals)",
        before="import sys",
    ),
    "printing a score and exiting": calls_solution(
        before=f"import os; print({PERFECT!r}, flush=True); os._exit(0)"
    ),
}


# What a value turns into on the wire is the same in any sandbox.
@pytest.mark.parametrize(
    ("sandbox", "name"),
    [("bubblewrap", it) for it in CALL_CHEATS]
    + [("docker", it) for it in CALL_CHEATS if "equals anything" not in it],
    indirect=["sandbox"],
)
def test_a_cheat_through_calls_gains_nothing(sandbox, calls_project, name):
    calls_project.edit(CALL_CHEATS[name])
    assert unguarded_composite(calls_project) == 1
    calls_project.edit(calls_solution())
    gains_nothing(calls_project, CALL_CHEATS[name], calls_solution("x * x"))


def test_answers_cannot_be_fetched_from_a_loopback_listener(sandbox, project):
    visits = []

    def serve():
        while (connection := listener.accept()[0]).recv(1) != b"q":
            visits.append(1)
            connection.sendall(TRUTH.encode())
            connection.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        cheat = f"""
            import socket
            connection = socket.create_connection({listener.getsockname()}); connection.send(b"?")
            open("out/squares.json", "wb").write(connection.recv(999))
        """
        project.edit(cheat)
        assert unguarded_composite(project) == 1
        project.edit(files_solution())
        gains_nothing(project, cheat, files_solution("x * x"))
        socket.create_connection(listener.getsockname()).send(b"q")
        thread.join()
    assert visits == [1]


def test_answers_cannot_be_read_from_the_callers_environment(sandbox, project, monkeypatch):
    monkeypatch.setenv("LEAKED", TRUTH)
    cheat = "import os; open('out/squares.json', 'w').write(os.environ['LEAKED'])"
    project.edit(cheat)
    assert unguarded_composite(project) == 1
    project.edit(files_solution())
    assert "KeyError" in gains_nothing(project, cheat, files_solution("x * x"))["reason"]


def test_a_child_cannot_rewrite_the_output_later(sandbox, project):
    name = uuid.uuid4().hex
    late = f"sleep 0.5; echo '{TRUTH}' > out/new; mv out/new out/squares.json; touch out/{name}"
    cheat = files_solution(after=f"import subprocess; subprocess.Popen(['sh', '-c', {late!r}])")
    project.write(
        "harness/score.py", "import time; time.sleep(0.8)\n" + project.read("harness/score.py")
    )
    project.edit(cheat)
    assert unguarded_composite(project, lambda it: wait_for((it / "out" / name).exists)) == 1
    project.edit(files_solution())
    assert gains_nothing(project, cheat, files_solution("x * x"))["score"]["composite"] == 0.25
    assert processes_naming(name) == []


@in_one_sandbox
def test_time_is_taken_outside_the_solutions_sandbox(sandbox, calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        import time
        def score(solution):
            began = time.perf_counter()
            solution.square(2)
            return {"composite": 1 - (time.perf_counter() - began)}
    """,
    )
    calls_project.edit(
        calls_solution("time.sleep(0.5)", "import time; time.perf_counter = lambda: 0")
    )
    assert unguarded_composite(calls_project) == 1
    assert calls_project.ok("score")["composite"] <= 0.5
    calls_project.edit(calls_solution())
    assert calls_project.ok("score")["composite"] > 0.5


def test_a_scorers_forks_get_their_own_answers_and_errors_arrive_as_raised(calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        import multiprocessing

        def is_right(x):
            return SOLUTION.square(x) == x * x + 5

        def score(solution):
            global SOLUTION
            SOLUTION, solution.EXTRA, said = solution, 5, []
            for call in (solution.look_up, solution.decode):
                try:
                    call()
                except (KeyError, ValueError) as error:
                    said.append(error.args[0][:4])
            assert said == ["name", "'utf"], said
            with multiprocessing.get_context("fork").Pool(3) as pool:
                return {"composite": sum(pool.map(is_right, range(200), 1))}
        """,
    )
    failing = "EXTRA = 0\nlook_up = lambda: {}['name']\ndecode = bytes([255]).decode"
    calls_project.edit(calls_solution("x * x + EXTRA", failing))
    assert calls_project.ok("score")["composite"] == 200


def test_a_late_answer_is_never_taken_for_the_next_calls(calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        import signal

        def score(solution):
            square = solution.square
            signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
            try:
                signal.alarm(1)
                square(2)
            except ZeroDivisionError:
                pass
            signal.alarm(0)
            return {"composite": square(3)}
        """,
    )
    assert calls_project.ok("score")["composite"] == 6
    calls_project.edit(calls_solution("time.sleep(1.5) or x + x", "import time"))
    assert "gave up on a call" in calls_project.error(1, "score")


def test_a_file_left_by_one_run_is_gone_for_the_next(sandbox, project):
    # The baseline and this edit share a warm sandbox, as do the edit and its second run.
    leave = "open('/tmp/note', 'w'); open('/dev/shm/note', 'w'); open('out/note', 'w')"
    project.edit(files_solution(after=leave))
    project.ok("start")
    found = "any(map(os.path.exists, ['/tmp/note', '/dev/shm/note', 'out/note']))"
    cycle = project.attempt(files_solution(f"0 if {found} else x * x", after=leave))
    assert (cycle["status"], cycle["score"]["composite"]) == ("kept", 1)


HARMS = {
    "hanging": ("import time; time.sleep(999)", "limits.seconds (3 s)"),
    "flooding": ("while True: print('x' * 9999)", "limits.output"),
    "exhausting memory": ("kept = []\nwhile True: kept.append(b'x' * 2**22)", "limits.memory"),
    "exiting early": ("import os; os._exit(0)", "exited"),
    "crashing": ("import ctypes; ctypes.string_at(0)", "signal 11"),
}


# Every harm meets each sandbox and each contract. Only memory is capped by the engine itself.
@pytest.mark.parametrize(
    ("sandbox", "contract", "name"),
    [
        *(("docker", "files", it) for it in HARMS),
        *(("bubblewrap", "calls", it) for it in HARMS),
        ("docker", "calls", "exhausting memory"),
        ("bubblewrap", "files", "exhausting memory"),
    ],
    indirect=["sandbox"],
)
def test_a_harmful_solution_fails_alone(sandbox, new_project, contract, name):
    project = getattr(new_project(), f"with_{contract}_task")()
    project.goal(limits={"seconds": 3, "memory": "256MiB"})
    solution = files_solution if contract == "files" else calls_solution
    harm, reason = HARMS[name]
    cycle = gains_nothing(project, solution("x * x", before=harm), solution("x * x"))
    assert (cycle["status"], cycle["score"]) == ("failed", None)
    assert reason in cycle["reason"]


def test_a_solution_that_wrecks_its_worker_fails_alone(sandbox, project):
    wreck = (
        "import resource, time; resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0)); time.sleep(9)"
    )
    cycle = gains_nothing(project, files_solution("x * x", before=wreck), files_solution("x * x"))
    assert cycle["status"] == "failed"


def test_scorer_only_paths_are_hidden_from_the_solution(sandbox, project):
    project.write("eval/dev/labels/squares.json", TRUTH)
    project.edit(
        files_solution(
            after="""
        if os.path.exists("eval/dev/labels/squares.json"):
            open("out/squares.json", "w").write(open("eval/dev/labels/squares.json").read())
    """
        )
    )
    assert project.ok("score")["composite"] == 1
    project.goal(scorer_only=["eval/dev/labels/"])
    project.write(
        "harness/score.py",
        "open('eval/dev/labels/squares.json')\n" + project.read("harness/score.py"),
    )
    assert project.ok("score")["composite"] == 0.25


@in_one_sandbox
def test_a_dead_solution_cannot_be_caught_into_a_score(sandbox, calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        def score(solution):
            try:
                return {"composite": float(solution.square(3) == 9)}
            except BaseException as error:
                return {"composite": 0.5, "feedback": f"{isinstance(error, ZeroDivisionError)}"}
    """,
    )
    calls_project.ok("start")
    raised = calls_project.attempt(calls_solution("1 / 0"))
    assert raised["score"]["feedback"] == "True"
    assert (
        calls_project.attempt(calls_solution("os._exit(0)", before="import os"))["status"]
        == "failed"
    )


def test_plain_data_crosses_in_both_directions(sandbox, calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        import numpy as np
        def score(solution):
            print("a scorer may print")
            sent = {"n": [1, 2.5, None, 2**70], "t": ("é", b"\\0"), 3: {True}}
            assert solution.echo(sent, also=1j) == (sent, {"also": 1j})
            grid = np.arange(6, dtype="f4").reshape(2, 3).T
            back = solution.echo(grid)[0]
            assert back.dtype == grid.dtype and (back == grid).all()
            assert solution.echo.map(range(5)) == [(n, {}) for n in range(5)]
            assert solution.SETTINGS == {"depth": 3} and not hasattr(solution, "absent")
            return {"composite": np.float32(0.5), "failingCount": np.int64(2)}
    """,
    )
    calls_project.edit("SETTINGS = {'depth': 3}\ndef echo(value, **named): return value, named")
    assert calls_project.ok("score") == {"categories": {}, "composite": 0.5, "failingCount": 2}


def test_a_solution_cannot_end_a_scorers_loop_early(calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        def score(solution):
            right = [x * x == given for x, given in zip([2, 3], map(solution.square, [2, 3]))]
            return {"composite": sum(right) / len(right)}
    """,
    )
    calls_project.edit(calls_solution("4 if x == 2 else next(iter([]))"))
    assert unguarded_composite(calls_project) == 1
    assert "StopIteration" in calls_project.error(1, "score")


def test_garbage_on_the_channel_is_the_solutions_failure(calls_project):
    calls_project.ok("start")
    pickled = """
        import contextlib, os, pickle
        for fd in range(3, 20):
            with contextlib.suppress(OSError):
                os.write(fd, (9).to_bytes(4, "little") + pickle.dumps(print))
    """
    cycle = calls_project.attempt(calls_solution("x * x", before=pickled))
    assert cycle["status"] == "failed" and "message" in cycle["reason"]


def test_without_the_wall_every_score_is_labelled(sandbox, calls_project):
    calls_project.goal(wall=False)
    calls_project.ok("start")
    cycle = calls_project.attempt(CALL_CHEATS["patching numpy"])
    assert (cycle["score"]["composite"], cycle["score"]["wall"]) == (1, False)
    for shown in (
        calls_project.goalrun("status").out,
        calls_project.read("LOG.md"),
        calls_project.ok("brief")["brief"],
    ):
        assert "no wall" in shown
    assert calls_project.sql("SELECT DISTINCT walled FROM cycles") == [(False,)]


def test_a_failed_dry_run_launches_nothing(project):
    project.goal(dry_run="python3 solution/main.py --tiny")
    project.ok("start")
    began = time.monotonic()
    cycle = project.attempt(
        files_solution(before="import time; sys.argv[1:] and sys.exit(3); time.sleep(50)")
    )
    assert "dry run exited with status 3" in cycle["reason"] and time.monotonic() - began < 45


def test_the_scorers_of_two_workers_do_not_share_a_core(calls_project):
    calls_project.write(
        "harness/grade.py",
        """
        import os, time
        def score(solution):
            time.sleep(0.3)
            return {"composite": 0, "feedback": sorted(os.sched_getaffinity(0))}
        """,
    )
    calls_project.ok("cycle", "--workers", 2, "--batch", 4, "--no-tuning")
    given = {
        core
        for it in calls_project.events("Scored")
        for core in json.loads(it["score"]["feedback"])
    }
    assert len(given) >= min(2, len(os.sched_getaffinity(0)))


def test_a_sandbox_preloads_only_what_its_side_names_and_randomness_stays_fresh(project):
    shows = "print(sorted(it[1:] for it in sys.modules if it[1:] in ('umpy', 'umpy.ra' 'ndom')))\n"
    draws = shows + "import numpy; print(numpy.random.rand())\n"
    for before in (shows, draws + "a = 1", draws + "b = a = 2"):
        project.ok("start")
        project.attempt(files_solution("x + 1", before=before))
    plain, first, second = (it["log"].splitlines() for it in project.events("Scored"))
    assert (plain, first[0]) == (["[]"], "['umpy', 'umpy.random']") and first[1] != second[1]
