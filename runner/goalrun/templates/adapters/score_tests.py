"""The share of pytest's tests that pass. One that is skipped or expected to fail has not.

score_tests.py SOLUTION TESTS…
"""

import json
import os
import sys
from pathlib import Path

import pytest

SHOW_MESSAGES = (
    False  # a failed assertion quotes the expected value, and the proposer would hear it
)
RAISED = Path("/tmp/.goalrun/raised")  # the solution's first exception, as the stand-ins saw it
NEW_MODULES = "Tests see a new module only after `goalrun epoch --from-working --reason TEXT`."


class Recorder:
    def __init__(self):
        self.passed, self.why, self.broken, self.skipped = {}, {}, [], []

    def pytest_collectreport(self, report):
        if report.failed:
            self.broken.append(report.nodeid)
        elif report.skipped:  # a whole file, whose tests were never collected
            self.skipped.append(report.nodeid[-180:])

    def pytest_collection_finish(self, session):
        # A test's name may hold its expected value.
        self.names, seen = {}, {}
        for item in session.items:
            function = item.nodeid.partition("[")[0]
            seen[function] = seen.get(function, 0) + 1
            self.names[item.nodeid] = function[-180:] + f" #{seen[function]}" * (
                function != item.nodeid
            )
        self.passed = dict.fromkeys([*self.names.values(), *self.skipped])
        self.why |= dict.fromkeys(self.skipped, "the file was skipped")

    def pytest_runtest_makereport(self, item, call):
        name = self.names[item.nodeid]
        if call.excinfo:
            self.passed[name] = False
            why = call.excinfo.exconly() if SHOW_MESSAGES else call.excinfo.typename
            if isinstance(call.excinfo.value, ModuleNotFoundError):
                why = f"{call.excinfo.exconly()}. {NEW_MODULES}"
            self.why.setdefault(name, why)

    def pytest_runtest_logreport(self, report):
        name = self.names[report.nodeid]
        if not report.passed:
            self.passed[name] = False
        elif report.when == "call" and self.passed[name] is None:
            self.passed[name] = True


def score(solution, *tests):
    solution = Path(solution).resolve()
    is_a_root = solution.is_dir() and not (solution / "__init__.py").exists()
    paths = [os.getcwd(), str(solution if is_a_root else solution.parent)]
    sys.path += paths
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *paths]))
    os.environ["GOALRUN_COPY_BACK"] = "1"  # a test may look at what a call did to its arguments
    recorder = Recorder()
    pytest.main(
        ["-q", "-p", "no:cacheprovider", "-o", "addopts=", "--tb=short", *tests], [recorder]
    )
    raised = RAISED.read_text(errors="replace") if RAISED.exists() else ""
    if recorder.broken and raised:
        return {"failure": f"it cannot be imported\n{raised}"}
    if recorder.broken or not recorder.passed:
        sys.exit(
            "pytest could not collect the tests. If they import something that the solution does not "
            "have yet, add a stub of it. If they lack a package, name it in requirements.txt."
        )
    failing = [name for name, it in recorder.passed.items() if not it]
    return {
        "composite": 1 - len(failing) / len(recorder.passed),
        "failingCount": len(failing),
        "cases": {name: float(bool(it)) for name, it in recorder.passed.items()},
        "feedback": "\n".join(
            f"{it}: {recorder.why.get(it, 'did not pass')}" for it in failing[:30]
        ),
    }


result = os.dup(1)
os.dup2(2, 1)  # pytest's report is the log
os.write(result, json.dumps(score(*sys.argv[1:])).encode() + b"\n")
