"""What growth.py measures: each kind of input, the code that takes it, and its shapes by size."""

import contextlib
import io
import json
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from common import goalrun, scratch_campaign
from goalrun.errors import UsageError
from goalrun.gates import growth, shape, snooping, structure, tables
from goalrun.gates.base import Candidate
from goalrun.gates.identifiers import IdentifierGate
from goalrun.genome import genome_of
from goalrun.goal.load import load_goal
from goalrun.proposers.base import Plan
from goalrun.proposers.edits import apply_reply
from goalrun.proposers.genetic.proposer import GeneticProposer
from goalrun.proposers.replies import UnusableReplyError, labelled, without_thinking
from goalrun.records.history import History, Trial
from goalrun.sandbox.inside import wire
from goalrun.scoring.score_line import BadScoreLineError, parse_score_line
from goalrun.search.base import Pick
from goalrun.storage.snapshots import File, Snapshot
from goalrun.storage.worktree import WorkingTree
from goalrun.tuning.constants import skeleton_of

REFUSED = object()


@dataclass
class Kind:
    name: str
    usual: int  # bytes, roughly
    prepared: Callable  # an input in, and a context with the work to be timed out
    shapes: dict


def repeated(unit, head="", tail=""):
    return lambda size: head + unit * (size // len(unit.encode())) + tail


def numbered(unit, head="", tail=""):
    """`unit` has a {0} for its number."""
    return lambda size: (
        head + "".join(map(unit.format, range(size // len(unit.format(99_999))))) + tail
    )


def halves(first, second):
    return lambda size: first(size // 2) + second(size // 2)


def snapshot(files):
    return Snapshot({f"solution/{path}": File(text.encode()) for path, text in files.items()})


def refusing(error, function, *arguments):
    """For an awkward input, a refusal is as good an answer as any."""

    def work():
        try:
            function(*arguments)
        except error:
            return REFUSED

    return work


@contextlib.contextmanager
def goal(given):
    with scratch_campaign(given if isinstance(given, dict) else {"goal.md": given}) as root:
        yield refusing(UsageError, load_goal, root)


def included_twice(size):
    files = {f"{n}.txt": f"-r {n + 1}.txt\n" * 2 for n in range(size // 3000 + 1)}
    return files | {"goal.md": "---\nrequirements: 0.txt\n---\n", f"{len(files)}.txt": "numpy"}


GOAL = Kind("goal.md", 2500, goal, {
    "ordinary": repeated("- No network. Keep the code short, and say why.\n", "## Constraints\n"),
    "rules": repeated("- Holdout composite >= 0.95\n- No category below 0.9\n", "## Bar\n"),
    "one long line": repeated("Be kind. "),
    "one long word": repeated("a"),
    "many short lines": repeated("a.\n"),
    "blank lines": repeated("\n", "a", "b"),
    "spaces": repeated(" ", "a", "b"),
    "headings": repeated("## Notes\n"),
    "nested lists": repeated("- a:\n  - b:\n    - c:\n      - d\n"),
    "nested quotes": repeated(">"),
    "bold words": repeated("**a** "),
    "open brackets": repeated("[a]("),
    "open comments": repeated("a <!--"),
    "entities": repeated("&a"),
    "link definitions": numbered("[{0}]: a\n"),
    "an open link title": repeated("a\n", '[a]: b "'),
    "a wide table": halves(repeated("b", "## Bar\n|", "|\n|-|\n"), repeated("|score > 1|\n")),
    "tables with cells left out": repeated("|a" * 250 + "\n" + "|-" * 250 + "\n" + "a\n" * 250 + "\n"),
    "a long lead": halves(repeated("b ", "## Bar\n", ":\n"), repeated("- score > 1\n")),
    "longest sentences": repeated("- " + "holdout no category 1 " * 90 + "\n", "## Bar\n"),
    "a list in YAML": numbered("- a{0}\n", "---\nshared:\n", "---\n"),
    "nested YAML": repeated("[", "---\nshared: ", "\n---\n"),
    "a long number in YAML": repeated(":1", "---\nrepeats: 1", "\n---\n"),
    "a long unknown setting": repeated("limits", "---\n? ", "\n: 1\n---\n"),
    "requirements": lambda size: {"goal.md": "a", "requirements.txt": numbered("a{0}>=1\n")(size)},
    "requirements included twice": included_twice,
})  # fmt: skip


def score_line(printed):
    return contextlib.nullcontext(refusing(BadScoreLineError, parse_score_line, printed.encode()))


LINE = '\n{"composite": 1}\n'
SCORE_LINE = Kind("score line", 40_000, score_line, {
    "ordinary": numbered('"case {0}": 0.5, ', '{"composite": 1, "cases": {', '"z": 1}}'),
    "after a log": numbered("step {0} of many\n", tail=LINE),
    "after JSON lines": numbered('{{"step": {0}}}\n', tail=LINE),
    "long feedback": repeated("why ", '{"composite": 1, "feedback": "', '"}'),
    "deep nesting": repeated('{"a":'),
    "blank lines": repeated("\n", tail="not VOID" + LINE),
    "digits": repeated("1", tail="x"),
    "plain metrics": numbered("METRIC m{0}=1\n", tail="score: 1"),
    "nearly plain metrics": repeated("a" * 60 + " b" * 3 + ": " + "1" * 200 + "x\n"),
    "nearly a count of tests": repeated("1 passed, "),
    "colours": repeated("\x1b[1;", tail="VOID"),
})  # fmt: skip


def crossing(value):
    """Bytes stand for a message that no encoder wrote."""
    if isinstance(value, bytes):
        message = io.BytesIO(struct.pack("<I", len(value)) + value)
        return contextlib.nullcontext(refusing(wire.WireError, wire.receive, message))
    return contextlib.nullcontext(lambda: wire.receive(io.BytesIO(wire.encode(value))))


def nested(depth):
    return [nested(depth - 1)] if depth else []


def colliding_keys(size):
    keys = [wire.encode(n * (2**61 - 1))[4:] for n in range(size // 16)]
    return b"e" + struct.pack("<I", len(keys)) + b"".join(keys)


VALUE = Kind("value", 30_000, crossing, {
    "an array": lambda size: np.ones(size // 8),
    "floats": lambda size: [0.5] * (size // 8),
    "short vectors": lambda size: [np.ones(2)] * (size // 24),
    "records": lambda size: [{"id": n, "tags": ("a", None)} for n in range(size // 45)],
    "a dict": lambda size: {str(n): n for n in range(size // 20)},
    "a string": repeated("é"),
    "one integer": lambda size: 1 << 8 * size,
    "deep nesting": lambda size: [nested(60)] * (size // 305),
    "keys with one hash": colliding_keys,
})  # fmt: skip

FUNCTION = "def f{0}(x):\n    y = x * {0} + 1\n    return [y, 'name']\n\n"
functions = numbered(FUNCTION)


def edit(search, replace):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


def fenced(text):
    return f"```python\n{text}\n```\n"


def reply(given):
    text, files = given if isinstance(given, tuple) else (given, {"main.py": FUNCTION.format(0)})
    solution = snapshot(files)

    def read():
        said = without_thinking(text)
        labelled(said, "hypothesis")
        apply_reply(solution, said, False)

    return contextlib.nullcontext(refusing(UnusableReplyError, read))


def with_file(make_reply, make_file, path="main.py"):
    return lambda size: (make_reply(size), {path: make_file(size)})


def many_files(size):
    return {f"part{n // 50}/f{n}.py": FUNCTION.format(n) for n in range(size // 200)}


REPLY = Kind("reply", 2000, reply, {
    "ordinary": with_file(lambda size: fenced(functions(size).replace("+", "-")), functions),
    "an edit of a large file": with_file(lambda _: edit("y = x * 0 + 1", "y = 2"), functions),
    "an edit of one of many files": lambda size: (edit("y = x*0+1", "y = 2"), many_files(size)),
    "many edits": with_file(numbered(edit("y = x * {0} + 1", "y = 2")), functions),
    "a repetitive search": with_file(
        lambda size: edit("a\n" * (size // 24) + "b", "c"), repeated("a\n"), "main.txt"
    ),
    "renamed functions": with_file(lambda size: fenced(functions(size).replace("f f", "f g")), functions),
    "many code blocks": with_file(repeated(fenced("print(1)")), functions),
    "blocks and files": lambda size: (repeated(fenced("print(1)"))(size), many_files(size)),
    "blank lines": lambda size: fenced(FUNCTION.format(0) + "          \n" * (size // 11) + "x = 1"),
    "one long line": repeated("word "),
    "a long label": repeated(".", "eval/", " x\n" + edit("a", "b")),
    "open brackets": repeated("[a]("),
    "open comments": repeated("a <!--"),
    "nested lists": repeated("- - - - - - a\n"),
    "lazy quotes": repeated("> a long line\nand another\n"),
    "link definitions": numbered("[link {0}]: a\n"),
    "labels": repeated("Hypothesis: ```\n"),
    "thinking": repeated("<think>"),
})  # fmt: skip

GATES = [
    *(gate for _, gate in structure.ALWAYS),
    structure.parses,
    structure.ignore_rules,
    growth.new_files,
    partial(growth.size_cap, 2),
    growth.rewrite,
    partial(tables.data_files, 2**40),
    partial(tables.literal_tables, 2**40),
    snooping.scorer_probing,
    IdentifierGate(["case-17", "1234"], ""),
    shape.structural_change,
]


def gated(files):
    """Every file differs from the parent's, and every gate runs, whatever the others say."""
    parent = snapshot({path: f"{text}\npass\n" for path, text in files.items()})
    candidate = Candidate(snapshot(files), parent, parent)
    return contextlib.nullcontext(
        lambda: [genome_of(candidate.solution), *(gate(candidate) for gate in GATES)]
    )


def file(path, make):
    return lambda size: {path: make(size)}


def colliding_comparisons(size):
    return "".join(f"x == {n * (2**61 - 1)}\n" for n in range(size // 30))


REGION = "# EVOLVE-BLOCK-START\na\n# EVOLVE-BLOCK-END\n"
SOLUTION = Kind("gates and genome", 5000, gated, {
    "ordinary": file("a.py", functions),
    "many files": many_files,
    "one long line": file("a.py", repeated("123, ", "x = ['é', ", "]")),
    "many short lines": file("a.py", repeated("x = 1\n")),
    "deep nesting": file("a.py", repeated("[" * 90 + "x" + "]" * 90 + "\n")),
    "a long sum": lambda size: {"a.py": ("x" + " + 1" * (size // 600) + "\n") * 150},
    "joined strings": file("a.py", repeated("'ab'\n", "x = (", ")")),
    "f-strings": file("a.py", repeated("x = f'{x}'\n")),
    "one long f-string": file("a.py", repeated("a {x}\n", "x = f'''", "'''")),
    "a long string": file("a.py", repeated("ab1, ", "x = '", "'")),
    "keys with one hash": file("a.py", colliding_comparisons),
    "many regions": file("a.c", repeated(REGION)),
    "blank lines": file("a.c", repeated("\n", tail="x")),
    "spaces": file("a.c", repeated(" ", tail="x")),
    "escaped quotes": file("a.c", repeated('\\"')),
    "one long word": file("a.c", repeated("a.")),
    "digits": file("a.c", repeated("1")),
    "a table": file("a.csv", numbered("{0},0.5,name\n")),
})  # fmt: skip


def tuned(files):
    def work():
        skeleton = skeleton_of(snapshot(files), snapshot({}))
        skeleton.filled([2 * it for it in skeleton.values])

    return contextlib.nullcontext(work)


CONSTANTS = Kind("constants to tune", 5000, tuned, {
    "ordinary": file("a.py", repeated("y = 0.5 * x - 1.5\n")),
    "one long line": file("a.py", repeated("0.5, ", "x = ['é', ", "]")),
    "one long line of text": file("a.txt", repeated("0.5 ")),
})  # fmt: skip


def mutated(source):
    parent = snapshot({"a.py": f"# EVOLVE-BLOCK-START\n{source}# EVOLVE-BLOCK-END\n"})
    pick = Pick(Trial(0, 0, 1, 0, parent.hash, None, ""))
    plan = Plan("", pick, parent, None, None, random.Random(1), lambda _: False)
    return contextlib.nullcontext(lambda: GeneticProposer(History(), parent).propose(plan))


MUTATION = Kind("mutation", 2000, mutated, {
    "ordinary": functions,
    "one long function": numbered("    y{0} = x * y{0} + 1\n", "def f(x):\n"),
    "many terms": numbered("    y{0} = x[{0}] - x\n", "def f(x):\n"),
})  # fmt: skip


def diff(pair):
    before, after = (snapshot({"a.txt": "\n".join(lines)}) for lines in pair)
    return contextlib.nullcontext(lambda: after.diff_from(before))


def lines(size):
    return [f"line {n}" for n in range(size // 10)]


def changed(before, every):
    return before, [it if n % every else f"{it}!" for n, it in enumerate(before)]


def drawn(size, kinds, seed):
    return random.Random(seed).choices(lines(10 * kinds), k=size // 10)


DIFF = Kind("diff", 10_000, diff, {
    "ordinary": lambda size: changed(lines(size), size // 30),
    "every other line": lambda size: changed(lines(size), 2),
    "reversed": lambda size: (lines(size), lines(size)[::-1]),
    "one line, repeated": lambda size: changed(["same"] * (size // 10), 3),
    "a few lines, shuffled": lambda size: (drawn(size, 150, 1), drawn(size, 150, 2)),
    "one long line": lambda size: (["a" * size], ["a" * size + "b"]),
})  # fmt: skip


@contextlib.contextmanager
def working_tree(files):
    """Reads it, and puts back a version that has lost every other file."""
    with scratch_campaign({f"solution/{path}": text for path, text in files.items()}) as root:
        tree, wanted = WorkingTree(root, "solution"), snapshot(dict(list(files.items())[::2]))
        yield lambda: tree.replace(tree.read(), wanted)


WORKING_TREE = Kind("working tree", 20_000, working_tree, {
    "many files": many_files,
    "one large file": lambda size: {"a": "x" * 50 * size},
    "deep folders": lambda size: {f"{n}/{'a/' * 30}b": "x" for n in range(size // 4000)},
})  # fmt: skip


@contextlib.contextmanager
def output(program):
    """The whole of `goalrun score`, under bubblewrap, whose processes are this one's children."""
    files = {
        "goal.md": "---\nrun: python3 solution/main.py\nscore: python3 harness/score.py\n---\n",
        "solution/main.py": program,
        "harness/score.py": f"print({json.dumps({'composite': 1})!r})",
    }
    with scratch_campaign(files) as root:
        yield lambda: goalrun(root, "score", "--sandbox", "bubblewrap")[0]["composite"]


OUTPUT = Kind("output", 100_000, output, {
    "one large file": lambda size: f"open('out/a', 'w').write('x' * {20 * size})",
    "many files": lambda size: f"for n in range({size // 200}): open(f'out/{{n}}', 'w').write('x')",
    "one long line": lambda size: f"print('x' * {size})",
    "many short lines": lambda size: f"for n in range({size // 100}): print('x' * 99, flush=True)",
})  # fmt: skip

KINDS = [GOAL, SCORE_LINE, VALUE, REPLY, SOLUTION, CONSTANTS, MUTATION, DIFF, WORKING_TREE, OUTPUT]
