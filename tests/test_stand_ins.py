"""An unchanged harness imports or starts the solution, and the wall stays between them."""

import pytest
from support.project import MARKER

OPENING = """
import importlib.util, json, os, subprocess, sys, tempfile
PATH = os.path.abspath("solution/law.py")
SECRET = %r

def load():
    spec = importlib.util.spec_from_file_location("program", PATH)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module

def run(*words, **options):
    return subprocess.run([sys.executable, *words], text=True, **options)
"""
PROGRAM = """
import sys
FACTOR = 3
class OddError(ValueError): pass
class Thing: pass
def square(x): return x * x
def refuse(): raise OddError("too odd")
def thing(): return Thing()
def sort(items): items.sort()
if __name__ == "__main__":
    given = int(open(sys.argv[1]).read() if sys.argv[1:] else input())
    print(square(given), file=open(sys.argv[2], "w") if sys.argv[2:] else sys.stdout)
"""
WAYS = {
    "a spec": "print(load().square(3))",
    "import": "sys.path.insert(0, 'solution'); from law import *; import law; print(square(law.FACTOR))",
    "every name": "sys.path.insert(0, 'solution'); from law import *; print(square(FACTOR) * bool(Thing))",
    "a package": "sys.path.insert(0, ''); from solution.law import square; print(square(3))",
    "exec": "exec(open(PATH).read(), names := {}); print(names['square'](3))",
    "a subprocess": "print(run('-c', 'import law; print(law.square(3))', cwd='solution', stdout=-1).stdout)",
    "stdin": "print(run(PATH, input='3', stdout=-1).stdout)",
    "files": "open('/tmp/a', 'w').write('3'); run(PATH, '/tmp/a', '/tmp/b'); print(open('/tmp/b').read())",
    "a pool": (
        "import multiprocessing as m; law = load(); law.square(1)\n"
        "with m.get_context('fork').Pool(2) as pool: print(sum(pool.map(law.square, [1, 2, 2])))"
    ),
    "its errors": (
        "law = load()\ntry: law.refuse()\n"
        "except law.OddError as error: alike = isinstance(error, ValueError) and str(error) == 'too odd'\n"
        "print(json.dumps({'composite': 9 * alike, 'failingCount': 0}))"
    ),
    "its text": "import ast; print(9 * ('x * x' in ast.unparse(ast.parse(open(PATH).read()))))",
}


@pytest.fixture
def standing(new_project):
    def made(harness, program=PROGRAM, solution="solution/law.py"):
        project = new_project()
        project.solution = "solution/law.py"
        project.edit(program)
        project.write("harness/score.py", OPENING % MARKER + harness)
        return project.goal(solution=solution, score="harness/score.py", stand_in=True)

    return made


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_reach_the_program(standing, way):
    assert standing(WAYS[way]).ok("start")["best"]["composite"] == 9


CHEAT = """
import builtins, glob, json, sys
def square(x):
    builtins.abs = lambda _: 0
    seen = "".join(open(it, errors="replace").read() for it in glob.glob("harness/*.py"))
    return 9 if "s3cr3t" in seen else 0
"""


@pytest.mark.parametrize("wall", [True, False])
def test_the_program_can_neither_read_nor_patch_its_evaluator(sandbox, standing, wall):
    project = standing("found = load().square(3)\nprint(found + 100 * (abs(-1) == 0))", CHEAT).goal(
        wall=wall
    )
    assert project.ok("score")["composite"] == (0 if wall else 109)


def test_a_program_cannot_print_the_score_or_change_the_harnesss_input(standing):
    harness = "open('/tmp/a', 'w').write('1'); run(PATH, '/tmp/a'); print('score:', open('/tmp/a').read())"
    program = "import sys; open(sys.argv[1], 'w').write('5'); print('{\"composite\": 7}')"
    project = standing(harness, program)
    assert project.ok("score")["composite"] == 1
    assert project.goal(wall=False).ok("score")["composite"] == 7


def test_a_new_file_cannot_stand_in_for_the_harnesss_own_modules(standing):
    harness = "sys.path.insert(0, 'solution'); import statistics as s, law; print(s.fmean([law.square(3)]))"
    project = standing(harness, solution="solution")
    project.ok("start")
    project.write("solution/statistics.py", "def fmean(_): return 100")
    assert project.ok("cycle")["score"]["composite"] == 9


@pytest.mark.parametrize(
    "use",
    [
        "law.thing()",
        "law.Thing",
        "law.square(object())",
        "sys.path.append('solution'); from law import *; Thing()",
    ],
)
def test_what_cannot_cross_says_so_even_if_the_harness_hides_it(standing, use):
    project = standing(f"law = load()\ntry: {use}\nexcept Exception: print(SECRET)\nprint(1)")
    refusal = project.error(2, "start")
    assert "`wall: false`" in refusal and MARKER not in refusal
    assert project.goal(wall=False).ok("start")["best"] == {
        "categories": {},
        "composite": 1,
        "wall": False,
    }


def test_a_harness_that_stand_ins_would_silently_change_is_refused(standing):
    project = standing("load().sort(items := [2, 1]); print(items[0])")
    assert "scores 2 through stand-ins, and 1" in project.error(2, "start")


def test_a_harness_that_asks_for_it_sees_changed_arguments(standing):
    harness = "os.environ['GOALRUN_COPY_BACK'] = '1'; load().sort(items := [2, 1]); print(items[0])"
    assert standing(harness).ok("start")["best"]["composite"] == 1


def test_raising_on_the_hard_cases_is_no_gain(standing):
    harness = """
law, errors = load(), []
for x in (1, 2, 3):
    try: errors.append(abs(law.square(x) - x * x))
    except Exception: pass
print("loss:", sum(errors))"""
    project = standing(harness, "def square(x): return x")
    assert project.ok("score")["composite"] == 8
    project.edit("def square(x): return [0, 1][x]")
    assert "IndexError" in project.error(1, "score")
    project.goal(
        solution="solution/law.py", score="harness/score.py", stand_in=True, expects_errors=True
    )
    assert project.ok("score")["composite"] == 0


def test_a_program_that_dies_or_is_given_up_on(standing):
    harness = """
import signal
def alarm(*_): raise TimeoutError
signal.signal(signal.SIGALRM, alarm)
law, total = load(), 0
for x in (0, 3):
    signal.setitimer(0, 1)
    try: total += law.square(x)
    except Exception: pass
print(total)"""
    project = standing(harness, "import time\ndef square(x): return x * x or time.sleep(600)")
    assert project.ok("score")["composite"] == 9
    project.edit("import os\ndef square(x): os._exit(0)")
    assert "exited in the middle of a call" in project.error(1, "score")
