"""Each limit of docs/limits.md: an input at it works, and one past it is refused under a cap."""

import contextlib
import io
import itertools
import json
import os
import socket
import struct
import threading
from pathlib import Path

import numpy as np
import pytest
from goalrun.errors import UsageError
from goalrun.goal.load import load_goal, load_spec
from goalrun.proposers.edits import apply_reply
from goalrun.proposers.replies import UnusableReplyError
from goalrun.sandbox import warm
from goalrun.sandbox.inside import wire
from goalrun.scoring.score_line import BadScoreLineError, parse_score_line
from goalrun.storage.snapshots import File, Snapshot
from goalrun.storage.worktree import WorkingTree
from support.capped import MEMORY, capped
from support.model_server import Answer, says
from support.project import FILES_SCORER, calls_solution, files_solution

KIB, MIB = 2**10, 2**20
RULE = "\n\n## Budget\n\n- 7 cycles\n"

# Each of these takes an input of the size given, and says whether all of it arrived.


def goal(text):
    Path("goal.md").write_text(text + RULE)
    return load_goal(Path()).budget.cycles == 7


def goal_bytes(size):
    return goal(f"```\n{'x' * (size - len(RULE) - 8)}\n```")


def sentence(length):
    return goal("x" * length)


def lead(length):
    return goal(f"|{'x' * length}|\n|-|\n" + "|a|\n" * 200)


def nested_lists(depth):
    return "".join(f"{'  ' * at}- a\n" for at in range(depth))


def goal_lists(depth):
    return goal(nested_lists(depth))


def tables(count):
    """Each is 1.5 kB, and has 195,000 parts once its cells are filled in."""
    return goal(("|a" * 255 + "\n" + "|-" * 255 + "\n" + "a\n" * 252 + "\n") * count)


def amount(count):
    return goal(f"---\nbudget: {{tokens: {count}}}\n---")


def spec_bytes(size):
    sparse("spec.md", size)
    return len(load_spec(Path())) == size


def requirements_files(count):
    for at in range(1, count):
        Path(f"{at}.txt").write_text(f"-r {at + 1}.txt\n" * 2)
    Path(f"{count}.txt").write_text("numpy")
    return goal("---\nrequirements: 1.txt\n---") and load_goal(Path()).packages.scorer == ("numpy",)


def score(**members):
    return parse_score_line(json.dumps({"composite": 1, **members}).encode())


def categories(count):
    return len(score(categories=dict.fromkeys(range(count), 1)).categories) == count


def cases(count):
    return len(score(cases=[1] * count).cases) == count


def case_name(length):
    return "x" * length in score(cases={"x" * length: 1}).cases


def crosses(value):
    return wire.receive(io.BytesIO(wire.encode(value))) == value


def value_bytes(size):
    array = np.broadcast_to(np.uint8(1), size - 16)  # less its header
    return wire.receive(io.BytesIO(wire.encode(array))).shape == array.shape


def repeated_string(count):
    return crosses(["x" * MIB] * count)


def repeated_list(count):
    return crosses([[0.5] * 9999] * count)


def value_depth(depth):
    return crosses(json.loads("[" * depth + "]" * depth))


def received(tag, count, body):
    message = tag + struct.pack("<I", count) + body
    return wire.receive(io.BytesIO(struct.pack("<I", len(message)) + message))


def empty_sets(count):
    return len(received(b"l", count, b"e\0\0\0\0" * count)) == count


def colliding_keys(count):
    keys = (b"I\x0a\0\0\0" + (n * (2**61 - 1)).to_bytes(10, "little") for n in range(count))
    return len(received(b"e", count, b"".join(keys))) == count


def edited(reply):
    return apply_reply(Snapshot({"a.txt": File(b"0\n")}), reply, False).texts["a.txt"]


def edits(count):
    blocks = (f"<<<<<<< SEARCH\n{n}\n=======\n{n + 1}\n>>>>>>> REPLACE\n" for n in range(count))
    return edited("".join(blocks)) == f"{count}\n"


def code_blocks(count):
    return edited("".join(f"```\n{n + 1}\n```\n" for n in range(count))) == f"{count}\n"


def reply_lists(depth):
    return edited(f"```\ndraft\n```\n{nested_lists(depth)}\n```\nfinal\n```") == "final\n"


def sparse(path, size):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.truncate(size)


def solution():
    return WorkingTree(Path.cwd(), "s").read().files


def solution_bytes(size):
    sparse("s/a", size)
    return len(solution()["s/a"].data) == size


def solution_files(count):
    sparse("s/0", 1)
    for name in range(len(os.listdir("s")), count):
        os.link("s/0", f"s/{name}.txt")
    return len(solution()) == count


def solution_path(length):
    sparse(path := ("s" + "/abcdefghi" * 300)[: length - 1] + "x", 1)
    return path in solution()


LIMITS = [  # what is allowed, what is not, and the refusal with its remedy
    (goal_bytes, 256 * KIB, [256 * KIB + 1], "over the limit of 256 KiB. Shorten"),
    (sentence, 2000, [2001, 200_000], "goal.md:1: a sentence is over 2,000 characters. Split"),
    (lead, 2000, [2001, 200_000], "introduce this are over 2,000 characters. Shorten"),
    (goal_lists, 9, [10, 400], "goal.md:10: lists .* nested over 9 deep. Simplify"),
    (tables, 1, [150], "over 200,000 parts. Simplify"),
    (amount, 10**15, [10**15 + 1], "goal.md:2: budget.tokens .* at most 1e\\+15"),
    (spec_bytes, MIB, [MIB + 1, 2**40], "over the limit of 1 MiB. Shorten"),
    (requirements_files, 100, [101], "over 100 requirements files. Merge"),
    (categories, 1000, [1001], "more than 1,000 categories; group"),
    (cases, 500_000, [500_001], "more than 500,000 cases; group"),
    (case_name, 200, [201], "over 200 characters; rename"),
    (value_bytes, 256 * MIB, [256 * MIB + 1, 2**40], "256 MiB for one call: send it in parts"),
    (repeated_string, 4, [10**6], "256 MiB for one call"),
    (repeated_list, 1000, [10**5], "10,000,000 items for one call: use a numpy array"),
    (empty_sets, 1000, [10_000_001], "10,000,000 items for one call"),
    (value_depth, 64, [65], "more than 64 deep: flatten"),
    (colliding_keys, 1000, [1001, 100_000], "1,000 keys with one hash: send a list"),
    (edits, 200, [201, 50_000], "the limit is 200. Send fewer"),
    (code_blocks, 200, [201], "the limit is 200. Send fewer"),
    (reply_lists, 9, [10], "nested over 9 deep. Send a plainer"),
    (solution_bytes, 256 * MIB, [256 * MIB + 1], "20,000 files or 256 MiB .* Move data"),
    (solution_files, 20_000, [20_001], "20,000 files or 256 MiB .* Move data"),
    (solution_path, 1000, [1001], "limit of 1,000 bytes. Shorten"),
]


def at_and_past(folder, takes, allowed, refused, refusal):
    os.chdir(folder)
    assert takes(allowed)
    for size in refused:
        with pytest.raises(
            (UsageError, BadScoreLineError, wire.WireError, UnusableReplyError), match=refusal
        ):
            takes(size)


@pytest.mark.parametrize("limit", LIMITS, ids=lambda it: it[0].__name__)
def test_an_input_at_a_limit_arrives_whole_and_one_past_it_is_refused(tmp_path, limit):
    capped(at_and_past, tmp_path, *limit)


def test_the_cap_is_real():
    with pytest.raises(MemoryError):
        capped(bytearray, MEMORY)


def sizes_of_python_and_values(project):
    def padded(length):
        return (calls_solution("x * x").replace("def ", "#{}\ndef ")).format("x" * length)

    project.ok("start")
    room = 1_000_000 - len(padded(0))
    huge = calls_solution("x", "y = [" + "x," * 2 * 10**6 + "]")  # as a tree, gigabytes
    for text in (padded(room + 1), huge):
        assert "1,000,000 characters of Python; split" in project.attempt(text)["reason"]
    project.ok("restore")
    assert project.read(project.solution) == huge
    assert "send it in parts" in project.attempt(calls_solution("['x' * 2**20] * 10**6"))["reason"]
    assert project.attempt(padded(room))["status"] == "kept"


def test_a_trial_past_a_limit_is_recorded_with_the_reason_and_can_be_restored(calls_project):
    capped(sizes_of_python_and_values, calls_project)


def sizes_of_outputs(project):
    def reason(after):
        return project.attempt(files_solution(after=after))["reason"] or ""

    warm.MAX_OUT_FILES = 600  # to copy the real 100,000 takes longer than all these tests
    padding = "json.loads(Path('out/squares.json').read_text()).get('pad', 0)"
    project.write("harness/score.py", f"{FILES_SCORER}    print(end=' ' * {padding})")
    project.ok("start")
    files = "for n in range({}): open(f'out/{{n}}', 'w')"
    assert "more than 600 files; write fewer" in reason(files.format(600))
    deep = "os.chdir('out')\nfor _ in range({}): os.mkdir('a'); os.chdir('a')\nopen('bc', 'w')"
    assert "limit of 1000 bytes; shorten" in reason(deep.format(1500))
    pad = "json.dump({{'squares': squares, 'pad': {}}}, open('out/squares.json', 'w'))"
    assert "over 8 MiB on stdout" in reason(pad.format(8 * MIB))
    for allowed in (files.format(599), deep.format(497), pad.format(8 * MIB - KIB)):
        assert project.attempt(files_solution(after=allowed))["score"]["composite"] == 0.25


def test_output_past_a_limit_fails_only_its_trial(project):
    capped(sizes_of_outputs, project)


@contextlib.contextmanager
def endless_server():
    def answer():
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.recv(MIB)
            for piece in itertools.chain(
                [b"HTTP/1.1 200 OK\r\n\r\n"], itertools.repeat(b" " * MIB)
            ):
                connection.sendall(piece)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


def sizes_of_answers(project, endless):
    words, usual = (
        ("cycle", "--model", "m", "--memory", "none", "--batch", 1),
        os.environ["OPENAI_BASE_URL"],
    )
    for url in (endless, usual):
        os.environ["OPENAI_BASE_URL"] = url
        assert "over the limit of 4 MiB. No trial was counted" in project.error(5, *words)
    assert project.ok(*words)["status"] == "kept" and project.ok("status")["trials"] == 1


def test_an_answer_past_the_limit_is_not_read_and_costs_no_trial(calls_project, server):
    body = says("```python\ndef square(x):\n    return x * x\n```").body
    server.script = [Answer(body.ljust(size)) for size in (4 * MIB + 1, 4 * MIB)]
    with endless_server() as endless:
        capped(sizes_of_answers, calls_project, endless)
