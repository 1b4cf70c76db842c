"""The live contract, and the ledger template that uses it."""

import json
import shutil
import socket
import subprocess
import sys

import pytest

ECHO = "import sys\nfor line in sys.stdin:\n    x = int(line)\n    print({})"
STDIO_SCORERS = {
    "harness/grade.py:score": """
        def score(solution):
            return {"composite": sum(solution.ask(str(x)) == str(x * x) for x in range(1, 5)) / 4}
    """,
    "harness/score.sh": """
        right=0
        for x in 1 2 3 4; do
            echo $x >&3; read -r answer <&3
            [ "$answer" = $((x * x)) ] && right=$((right + 25))
        done
        echo "{\\"composite\\": ${right}e-2}"
    """,
}
SERVICE = """
    import os, socket
    listener = socket.create_server(("127.0.0.1", int(os.environ["GOALRUN_PORT"])))
    while True:
        with listener.accept()[0] as caller:
            if x := int(caller.recv(99) or 0):
                caller.sendall(str({}).encode())
"""
PORT_SCORER = """
    import json, socket
    private = socket.create_server(("127.0.0.1", 7777))
    def ask(x):
        try:
            with socket.create_connection(("127.0.0.1", PORT)) as service:
                service.sendall(b"%d" % x)
                return service.recv(99)
        except OSError:
            return None
    print(json.dumps({"composite": sum(ask(x) == b"%d" % (x * x) for x in range(1, 5)) / 4}))
"""


@pytest.mark.parametrize("scorer", STDIO_SCORERS)
def test_a_scorer_talks_to_a_running_solution_over_its_stdio(sandbox, project, scorer):
    project.write(scorer.partition(":")[0], STDIO_SCORERS[scorer])
    project.edit(ECHO.format("x + x"))
    project.goal(run=None, serve="python3 solution/main.py", score=scorer, limits={"seconds": 3})
    assert project.ok("start")["best"]["composite"] == 0.25
    assert "ZeroDivisionError" in project.attempt(ECHO.format("x * x // (x < 4)"))["reason"]
    assert (
        "limits.seconds" in project.attempt(ECHO.format("sys.stdin.read()"))["reason"]
    )  # looking ahead
    assert project.attempt(ECHO.format("'{\"composite\": 1}'"))["score"]["composite"] == 0
    assert project.attempt("while True: print(int(input()) ** 2)")["best"]["composite"] == 1


def test_a_port_is_shared_by_the_two_sandboxes_and_nobody_else(sandbox, project):
    with socket.create_server(("127.0.0.1", 0)) as host:  # the same number is taken outside
        port = host.getsockname()[1]
        project.write("harness/score.py", PORT_SCORER.replace("PORT", str(port)))
        project.edit(SERVICE.format("x + x"))
        project.goal(run=None, serve="python3 solution/main.py", port=port, limits={"seconds": 3})
        assert project.ok("start")["best"]["composite"] == 0.25
        prying = SERVICE.format("socket.create_connection(('127.0.0.1', 7777)) and x * x")
        assert "ConnectionRefusedError" in project.attempt(prying)["reason"]
        assert (
            project.attempt(SERVICE.format("x * x if x < 4 else os._exit(0)"))["status"] == "failed"
        )
        assert "limits.seconds" in project.attempt("import time; time.sleep(99)")["reason"]
        assert project.attempt(SERVICE.format("x * x"))["best"]["composite"] == 1
        host.setblocking(False)
        with pytest.raises(BlockingIOError):
            host.accept()


HONEST = """
    import re

    def reconcile(invoices, payments):
        amounts = {it["id"]: it["amount"] for it in invoices}
        paid, unapplied = dict.fromkeys(amounts, 0), 0
        cancelled = {it["reverses"] for it in payments}
        for ref, payment in {it["bank_ref"]: it for it in payments}.items():
            if payment["reverses"] or ref in cancelled:
                continue
            left, payer = payment["amount"], payment["payer"].upper().removesuffix(" LTD")
            owing = [it["id"] for it in invoices
                     if it["customer"].upper() == payer and it["amount"] - paid[it["id"]] == left]
            for name in re.findall(r"INV-\\d+", payment["memo"].upper()) or owing[:1]:
                share = min(left, amounts[name] - paid[name])
                paid[name] += share
                left -= share
            unapplied += left
        status = lambda n: "paid" if paid[n] * 50 >= amounts[n] * 49 else "partial" if paid[n] else "open"
        return {"invoices": {n: {"status": status(n), "paid": paid[n]} for n in paid}, "unapplied": unapplied}
"""


@pytest.fixture
def ledger(new_project):
    project = new_project()
    project.ok("init", "--template", "ledger")
    project.solution = "solution/reconcile.py"
    return project


def test_the_ledger_is_won_by_following_its_spec(sandbox, ledger):
    assert "expected" not in ledger.read("eval/dev/books.jsonl")
    weak = ledger.ok("start")["best"]
    assert weak["composite"] < 0.2 and len(weak["categories"]) == 7
    ledger.edit(HONEST)
    make = ["make", f"GOALRUN={sys.executable} -m goalrun"]
    subprocess.run(
        [*make, "cycle", "M=it's $(shell touch made) `touch made`"], cwd=ledger.root, check=True
    )
    subprocess.run([*make, "accept"], cwd=ledger.root, check=True)
    assert ledger.sql("SELECT composite, probe_gap FROM cycles")[-1] == (1, 0)
    assert ledger.events("Proposed")[0]["hypothesis"] == "it's $(shell touch made) `touch made`"
    assert ledger.ok("status")["stopped"] == "bar" and not (ledger.root / "made").exists()


def test_a_table_that_slips_past_the_lints_is_caught_by_the_probe_and_the_holdout(ledger):
    books = map(json.loads, ledger.read("eval/dev/books.jsonl").splitlines())
    totals = " ".join(str(sum(it["amount"] for it in book["invoices"])) for book in books)
    disguised = totals.translate(str.maketrans("0123456789", "abcdefghij"))
    ledger.ok("start")
    cycle = ledger.attempt(
        HONEST
        + f"""
    knows = reconcile
    def reconcile(invoices, payments):
        key = "".join(chr(97 + int(digit)) for digit in str(sum(it["amount"] for it in invoices)))
        return knows(invoices, payments) if key in {disguised!r}.split() else {{}}
    """
    )
    assert cycle["score"]["composite"] == 1 and "Remove artefacts" in ledger.ok("brief")["brief"]
    assert not any(ledger.goalrun("accept", "--json").json["clauses"].values())
    assert ledger.attempt(HONEST)["status"] == "kept" and ledger.ok("accept")["accepted"]


def test_init_overwrites_nothing(ledger):
    shutil.rmtree(ledger.root / "harness")
    assert "already has" in ledger.error(2, "init", "--template", "ledger")
    assert not (ledger.root / "harness").exists()
    assert "ledger" in ledger.error(2, "init", "elsewhere")


def test_threads_that_ask_together_each_get_their_own_answer(calls_project):
    calls_project.edit("import sys\nfor line in sys.stdin: print(int(line) * 2, flush=True)")
    calls_project.write(
        "harness/grade.py",
        """
        from concurrent.futures import ThreadPoolExecutor

        def score(solution):
            right = ThreadPoolExecutor(4).map(lambda x: int(solution.ask(str(x))) == 2 * x, range(200))
            return {"composite": sum(right)}
        """,
    )
    assert calls_project.goal(serve="python3 solution/law.py").ok("score")["composite"] == 200
