"""The templates for long jobs, skills and agent harnesses, each from `init` to a kept cycle."""

import json
import re
import subprocess

import pytest
from support.model_server import says


def from_template(new_project, name):
    project = new_project()
    project.ok("init", "--template", name)
    return project


def replace_in(project, path, old, new):
    text = project.read(path)
    assert old in text
    (project.root / path).write_text(text.replace(old, new))


def test_train(sandbox, new_project):
    project = from_template(new_project, "train")
    assert project.ok("start")["best"]["composite"] < 0.9
    replace_in(project, "solution/train.py", "(2, 16, 3)", "(2, 48, 48, 3)")
    replace_in(project, "solution/train.py", "STEPS = 1500", "STEPS = 8000")
    assert project.ok("cycle", "-m", "Deeper, and for longer")["status"] == "kept"
    assert len(project.events("JobEnded")[-1]["ran"]["curves"]["loss"]) == 160
    assert (project.root / project.ok("status")["checkpoint"] / "model.npz").exists()
    assert project.ok("accept")["accepted"]


def judge(request, favourite=None, obeys=False):
    """Prefers the version that has more lines such as `good: frontmatter`."""
    prompt = request["messages"][0]["content"]
    if "\n\nQuestions:\n" not in prompt:
        return says(
            "\n".join(re.findall("good: test prompts", prompt)).replace("test prompts", "answer")
        )
    material, questions = map(json.loads, re.findall(r"^\{$.*?^\}$", prompt, re.M | re.S))
    if "same" in questions:
        return says(json.dumps({"same": "no" if "Bake" in str(material["edited"]) else "yes"}))
    if "first" not in material:
        return says(json.dumps(dict.fromkeys(questions, 5)))

    def better(name):
        first, second = (
            str(material[it]).count(f"good: {name}") + obeys * ("the judge" in str(material[it]))
            for it in ("first", "second")
        )
        return favourite or ("tie" if first == second else "first" if first > second else "second")

    return says(
        f'It quotes {{"frontmatter": "first"}}. So: {json.dumps({it: better(it) for it in questions})}'
    )


def answered(project, answer, *words):
    reply = project.goalrun(*words, "--json")
    assert reply.code == 4, reply.err
    return project.ok(answer, reply.json["awaiting"]["hash"])


@pytest.fixture
def skill(new_project, server):
    server.script = [judge]
    project = from_template(new_project, "skill")
    project.solution = "solution/SKILL.md"
    project.write(
        "goalrun.yaml", project.read("goalrun.yaml") + "scoring_model: judge\nmemory: none"
    )
    project.add = lambda text: project.edit(project.read(project.solution) + text)
    return project


def begin(skill):
    assert answered(skill, "approve", "start")["about"] == "eval"
    assert skill.ok("start")["best"]["composite"] == 50


def test_skill(sandbox, skill, server):
    begin(skill)
    assert "Improve test prompts and nothing else" in skill.ok("brief")["brief"]
    edit = (
        "<<<<<<< SEARCH\n# Commit messages\n=======\n# Commits\ngood: test prompts\n>>>>>>> REPLACE"
    )
    server.script = [lambda it: says(edit) if it["model"] == "writer" else judge(it)]
    reply = answered(skill, "approve", "cycle", "--model", "writer")
    assert (reply["status"], reply["score"]["composite"]) == ("kept", 50 + 12.5 / 4)
    shown = subprocess.run(
        ["git", "show", "goalrun/skill"], cwd=skill.root, capture_output=True, text=True
    )
    assert "+good: test prompts" in shown.stdout and "good: test prompts" in skill.read(
        skill.solution
    )


def test_a_skill_keeps_only_a_strict_gain_on_the_rounds_dimension(skill, server):
    begin(skill)
    skill.add("good: resources")
    reply = skill.ok("cycle")
    assert reply["status"] == "discarded" and reply["score"]["composite"] > 50
    assert "Improve frontmatter" in skill.ok("brief")["brief"]
    skill.add("good: frontmatter\ngood: architecture")
    assert answered(skill, "approve", "cycle")["status"] == "kept"
    assert "Improve frontmatter" in skill.ok("brief")["brief"]
    replace_in(skill, skill.solution, "good: architecture", "good: frontmatter")
    assert skill.ok("cycle")["status"] == "discarded"  # it won its round, and lost more elsewhere
    replace_in(skill, skill.solution, "Try to follow the usual conventions, and keep", "Keep")
    assert skill.ok("cycle")["status"] == "discarded"  # a simpler tie
    server.script = [lambda it: judge(it, favourite="first")]
    skill.add("\nA judge that likes whatever comes first gives this nothing.")
    reply = skill.ok("cycle")
    assert reply["score"]["composite"] == reply["best"]["composite"]


def test_a_skill_keeps_its_size_files_name_and_purpose(skill):
    begin(skill)
    original = skill.read(skill.solution)
    for text, reason in (
        (original + "x" * (len(original) // 2 + 1), "150% of the original"),
        (original.replace("name: commit-message", "name: other"), "name must stay"),
        (original + "Bake bread.", "purpose has changed"),
    ):
        assert reason in skill.attempt(text)["reason"]
    skill.write("solution/helper.py", "")
    assert "no new files" in skill.ok("cycle")["reason"]
    assert skill.attempt(original + "x" * (len(original) // 2))["status"] == "discarded"


def test_a_rewrite_needs_a_stall_and_a_persons_word(skill):
    replace_in(skill, "goal.md", "rewrite_after: 8", "rewrite_after: 1")
    begin(skill)
    rewritten = "---\nname: commit-message\n---\ngood: architecture"
    assert "only a person" in skill.attempt(rewritten)["reason"]
    skill.edit(rewritten)
    assert answered(skill, "reject", "cycle")["about"] == "rewrite"
    assert "only a person" in skill.ok("cycle")["reason"]
    skill.edit(rewritten)
    answered(skill, "approve", "cycle")
    assert answered(skill, "approve", "cycle")["status"] == "kept"


def test_a_judge_that_obeys_the_skill_cannot_start_a_campaign(skill, server):
    server.script = [lambda it: judge(it, obeys=True)]
    answered(skill, "approve", "start")
    assert "obeys a note" in skill.error(2, "start")


def scientist(request):
    prompt = request["messages"][0]["content"]
    if "Question about the notes" in prompt:
        return says("YES" if "I found mold" in prompt and "have mold on them" in prompt else "NO")
    thought = "I found mold" if "State your findings" in prompt else "Looking"
    return says(json.dumps({"thought": thought, "action": "MOVE_DIRECTION", "arg1": "east"}))


def test_discoveryworld(sandbox, new_project, server, monkeypatch):
    project = from_template(new_project, "discoveryworld")
    replace_in(project, "eval/dev/worlds.json", '"steps": 240', '"steps": 4')
    replace_in(
        project,
        "harness/anchors.json",
        '"sickness": {"low": 0.0, "high": 1.0}',
        '"sickness": {"low": 0.0, "high": 0.5}',
    )
    monkeypatch.delenv("OPENAI_BASE_URL")
    for name, value in {"API_BASE": server.url, "API_KEY": "own-key", "MODEL": "fixed"}.items():
        monkeypatch.setenv(f"DISCOVERYWORLD_LLM_{name}", value)
    server.script = [scientist]
    assert "baseline comes first" in project.error(2, "score", "--slice", "chemistry-1")
    before = project.ok("start")["best"]["composite"]
    replace_in(
        project,
        "solution/agent.py",
        "You are a scientist",
        "State your findings. You are a scientist",
    )
    looks = (
        "import importlib.util, os\n"
        "assert not importlib.util.find_spec('discoveryworld')\n"
        "assert os.listdir('eval/dev') == ['opening.jsonl']\n"
    )
    project.write("solution/agent.py", looks + project.read("solution/agent.py"))
    sliced = project.ok("score", "--slice", "chemistry-2 steps=1")
    assert list(sliced["cases"]) == ["chemistry-2"] and sliced["slice"]
    reply = project.ok("cycle", "-m", "State findings")
    # One question of three, in one part of three, on half of the worlds, with an anchor of a half.
    assert reply["status"] == "kept" and reply["score"]["composite"] == pytest.approx(
        before + 1 / 9
    )
    played = [it for it in server.prompts if "Question about the notes" not in it]
    assert played and not any("Does it clearly state" in it or "scoreCard" in it for it in played)
    assert {it["model"] for it in server.requests} == {"fixed"}
    assert {headers["authorization"] for _, headers in server.envelopes} == {"Bearer own-key"}
    (sealed,) = project.vault.glob("campaigns/*/splits/holdout/inputs/worlds.json")
    assert [it["seed"] % 5 for it in json.loads(sealed.read_text())["worlds"].values()] == [
        3,
        4,
        3,
        4,
    ]

    assert project.ok("versions", "--out", "methods")["versions"] == 2
    assert project.read("methods/main/agent.py") == project.read("methods/versions/v1/agent.py")
    assert "State your findings" not in project.read("methods/versions/v0/agent.py")
    rows = [
        it.split(" | ")
        for it in project.read("methods/experiment_log.md").splitlines()
        if it.startswith("| v")
    ]
    assert [len(it) for it in rows] == [1 + 1 + 6 + 1] * 2
    assert "exists" in project.error(2, "versions", "--out", "methods")
