import json
import re
import textwrap

import msgspec
import pytest
from goalrun.errors import UsageError
from goalrun.goal.model import Goal
from goalrun.goal.parse import parse_goal
from goalrun.yaml_settings import SCHEMAS
from hypothesis import strategies as st
from support.fuzz import fuzz
from support.project import REPOSITORY
from support.spellings import SENTENCES

DEFAULT = (REPOSITORY / "goal.md").read_text()


def parse(text):
    return parse_goal(textwrap.dedent(text).lstrip("\n"))


def value(goal, name):
    for part in name.split("."):
        goal = getattr(goal, part)
    return goal


def refusal(text):
    with pytest.raises(UsageError) as caught:
        parse(text)
    return str(caught.value)


def test_the_default_goal_states_every_kind_of_rule():
    goal = parse(DEFAULT)
    expected = {
        "bar.composite": 0.965,
        "bar.category_floor": 0.955,
        "bar.probe_gap": 0.015,
        "holdout.calls": 6,
        "holdout.hours": 48,
        "budget.hours": 8,
        "saturation_cycles": 30,
        "spiral_cycles": 3,
        "stall_rule": True,
        "explore_every": 5,
        "reread_after": 3,
        "report_hours": 24,
        "deterministic": True,
        "minimise": False,
        "anti_goals.identifiers": True,
        "anti_goals.scorer_probing": True,
        "anti_goals.data_file": 16_000,
        "anti_goals.literals": 50,
        "limits.memory": 2**30,
        "score_function": ("harness/grade.py", "score"),
    }
    assert {name: value(goal, name) for name in expected} == expected
    assert len({clause.section for clause in goal.clauses} - {"front_matter"}) == 8


@pytest.mark.parametrize(
    ("heading", "sentence", "expected"),
    [
        ("/bar", "- Holdout composite **≥ 0.8**", {"bar.composite": 0.8, "minimise": False}),
        ("Bar", "At least 80 percent on the held-out set.", {"bar.composite": 0.8}),
        ("Bar", "0.8", {"bar.composite": 0.8}),
        ("Bar", "Composite of .8 or higher", {"bar.composite": 0.8, "bar.exclusive": set()}),
        ("Bar", "Score above 80", {"bar.composite": 80, "bar.exclusive": {"composite"}}),
        ("Bar", "composite >= -1.5", {"bar.composite": -1.5}),
        ("Bar", "Composite ≥ ~~0.9~~ 0.8 <!-- was 0.7 -->", {"bar.composite": 0.8}),
        ("Bar: 0.8", "", {"bar.composite": 0.8}),
        ("Bar", "| Metric | Needs |\n|--|--|\n| composite | ≥ 0.8 |", {"bar.composite": 0.8}),
        ("Bar", "None yet.", {"bar.composite": None}),
        ("Acceptance criteria", "rmse < 1e-3", {"bar.composite": 0.001, "minimise": True}),
        ("Target", "**Bar: top-1 ≥\n0.8 on holdout.**", {"bar.composite": 0.8}),
        ("Target", "Sort 300 items into 12 bins with a progress bar.", {"bar.composite": None}),
        ("Target", "> The bar is 0.8.", {"bar.composite": None}),
        ("Target", "Minimize `val_loss`.", {"minimise": True}),
        ("Target", "Minimise waste.\n\nBar: 0.8. Higher is better.", {"minimise": False}),
        ("Bar", "Each category must be at least 70%.", {"bar.category_floor": 0.7}),
        ("Bar", "No category may fall below 0.7.", {"bar.category_floor": 0.7}),
        ("Bar", "Composite ≥ 0.8 and probe gap at most 0.1", {"bar.probe_gap": 0.1}),
        ("Eval", "The holdout may be used twice a day.", {"holdout.calls": 2, "holdout.hours": 24}),
        (
            "Eval",
            "Holdout: twenty-four runs per week, 30 in total.",
            {"holdout.calls": 24, "holdout.total": 30},
        ),
        ("Eval", "The holdout has 300 cases.", {"holdout.calls": None}),
        (
            "Budget",
            "- 1,000 trials\n- 2M tokens\n- $12.50",
            {"budget.trials": 1000, "budget.tokens": 2 * 10**6, "budget.dollars": 12.5},
        ),
        ("Constraints", "Spend at most 20 dollars.", {"budget.dollars": 20}),
        ("Constraints", "At most 50 cycles.", {"budget.cycles": 50}),
        (
            "Constraints",
            "Time limit: 5 minutes per trial.",
            {"limits.seconds": 300, "budget.hours": None},
        ),
        ("Constraints", "Each reply may use at most 200 tokens.", {"budget.tokens": None}),
        ("Constraints", "The solution need not be deterministic.", {"deterministic": False}),
        (
            "Stopping",
            "Stop after 90 minutes, or after ten cycles without improvement.",
            {"budget.hours": 1.5, "saturation_cycles": 10, "budget.cycles": None},
        ),
        ("Stop", "- Gain below 0.01 for 4 cycles", {"saturation_cycles": 4, "min_gain": 0.01}),
        ("Goal", "Raise accuracy. Smaller diffs are better.", {"minimise": False}),
        ("Goal", "Do not minimise the score.", {"minimise": False}),
        ("Goal: minimise RMSE", "", {"minimise": True}),
        ("Metric (lower is better)", "", {"minimise": True}),
        ("Goal", "The score is the bins used; fewer is better.", {"minimise": True}),
        ("Goal", "Reach 95% accuracy on the holdout.", {"bar.composite": 0.95}),
        ("Goal", "Draw a bar chart of customer spend for 30 days.", {"budget.hours": None}),
        ("Bar", "- [x] Holdout composite ≥ 0.95 (currently 0.71)", {"bar.composite": 0.95}),
        ("Bar", "Worst category >= 0.8", {"bar.category_floor": 0.8}),
        (
            "Notes",
            "Stop when:\n- no gain in 5 cycles\n- 50 cycles",
            {"saturation_cycles": 5, "budget.cycles": 50},
        ),
        ("Stop after 50 cycles", "", {"budget.cycles": 50}),
        (
            "Stop",
            "100 iterations or 1 hour 30 minutes, whichever comes first",
            {"budget.hours": 1.5},
        ),
        ("Budget", "- 5 min/trial\n- Max cycles: 50", {"limits.seconds": 300, "budget.cycles": 50}),
        (
            "Budget",
            "- 6 holdout calls per 48 hours, $20 total",
            {"holdout.total": None, "budget.dollars": 20},
        ),
        ("Constraints", "Each trial must finish in 30 seconds.", {"limits.seconds": 30}),
        ("Constraints", "Only one holdout evaluation is allowed.", {"holdout.total": 1}),
        ("Constraints", "Deterministic: false", {"deterministic": False}),
        ("Constraints", "Do not change test names.", {"anti_goals.identifiers": False}),
        ("Goal", "Holdout is aggregate-only, max 3 calls per 24 h.", {"holdout.calls": 3}),
        ("Goal", "The holdout is limited\nto once per 8 hours.", {"holdout.hours": 8}),
        ("Success", "loss <= 1.5 on holdout (2 calls per day, 9 in total).", {"holdout.total": 9}),
        ("Eval", "We see about 500 per day.", {"holdout.calls": None}),
        (
            "Anti-goals",
            "- Lookup tables\n- Data files over .5 MB",
            {"anti_goals.data_file": 500_000},
        ),
        ("Limits", "- Time: 8 hours\n- Cost: $20", {"budget.hours": 8, "budget.dollars": 20}),
        ("Budget", "- Tokens: 2M\n- Cycles: 50", {"budget.tokens": 2e6, "budget.cycles": 50}),
        ("Resources", "- 8 hours", {"budget.hours": 8}),
        ("Budget", "Timeout: 8 hours in total", {"budget.hours": 8, "limits.seconds": 60}),
        ("Constraints", "Do not exceed $50.", {"budget.dollars": 50}),
        ("Constraints", "Max 512 tokens.", {"budget.tokens": None}),
        ("Constraints", "A run currently takes about 40 seconds.", {"limits.seconds": 60}),
        ("Constraints", "It doesn't have to be deterministic.", {"deterministic": False}),
        ("Constraints", "Do not modify the lookup tables.", {"anti_goals.literals": None}),
        ("Notes", "🛑 Please stop after 50 cycles.", {"budget.cycles": 50}),
        ("Goal", "Raise it. The score cannot exceed 100.", {"bar.composite": None}),
        ("Goal", "Pass more tests. Change as few files as possible.", {"minimise": False}),
        ("Spending", "- $20", {"budget.dollars": 20}),
        ("API rate limits", "- Tokens: 200k", {"budget.tokens": None}),
        ("Constraints", "Each trial takes no longer than 5 minutes.", {"limits.seconds": 300}),
        ("Stop", "Do not stop until:\n- No gain in 3 cycles", {"saturation_cycles": 3}),
        ("Bar", "It must beat our baseline:\n- Accuracy >= 0.9", {"bar.composite": 0.9}),
        ("Eval", "Run the holdout once you are confident.", {"holdout.total": None}),
        ("Data", "- 30 days", {"budget.hours": None}),
        ("Non-goals", "- Accuracy > 0.99", {"bar.composite": None}),
        ("Background", "Previous attempt:\n- Accuracy < 0.7", {"bar.composite": None}),
        ("Eval", "The holdout is evaluated once.", {"holdout.total": 1}),
        ("Entropy", "After 10 stalled cycles, make a structural change.", {"stall_rule": False}),
        ("Entropy", "Stall rule: none.", {"stall_rule": False}),
        ("Entropy", "Explore every other cycle.", {"explore_every": 2}),
        ("Anti-goals", "- No data file above a small size.", {"anti_goals.data_file": 32_000}),
    ],
)
def test_a_rule_is_read_as_people_write_it(heading, sentence, expected):
    goal = parse_goal(f"## {heading}\n\n{sentence}\n")
    assert {name: value(goal, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("heading", "sentence"),
    [
        ("Bar", "- Roughly 0.8, perhaps 0.9."),
        ("Bar", "Composite ≥ 0,85"),
        ("Bar", "Composite between 0.8 and 0.9"),
        ("Bar", "Composite must not be below 0.8"),
        ("Bar", "Dev composite ≥ 0.8"),
        ("Bar", "The interval's lower bound ≥ 0.8"),
        ("Bar", "Latency ≤ 200 ms"),
        ("Bar", "Composite ≥ 0.8 or every category ≥ 0.7"),
        ("Bar", "failingCount ≤ 0"),
        ("Bar", "- Better than last week"),
        ("Bar", "As high as it will go."),
        ("Target", "The bar is about 0.9."),
        ("Target", "Minimise the number of bins."),
        ("Eval", "The holdout is limited to 3 looks a fortnight."),
        ("Constraints", "Budget: 3 GPU-days."),
        ("Constraints", "Training has a time budget of 5 minutes."),
        ("Constraints", "Budget: 0 cycles."),
        ("Stop conditions", "- The tests pass."),
        ("Stop conditions", "Stop when progress slows."),
        ("Stop conditions", "Stop after 9 cycles or when it looks done."),
        ("Stop conditions", "- Bar reached."),
        ("Entropy", "- Exploration quota: 1 in 5."),
        ("Goal", "Reduce the RMSE as far as possible."),
        ("Goal", "Minimise `false_positives` so that the composite rises."),
        ("Bar", "- p < 0.05"),
        ("Bar", "Validation loss: 0.25"),
        ("Bar", "Holdout accuracy ≥ 0.9 (mean of 3 runs)"),
        ("Bar", "Composite ≥ 0.9 (currently 0.7, no category below 0.8)"),
        ("Bar", "Composite ≥ 0.9. Must handle 500 queries per second."),
        ("Stop", "Stop if the loss exceeds 10."),
        ("Stop", "Stop if the holdout score is below 0.5."),
        ("Stop", "Warn me if no improvement in 3 cycles."),
        ("Budget", "Each run takes about 30 seconds."),
        ("Budget", "Spent: $20"),
        ("Bar", "Holdout error ≤ 1/100."),
        ("Bar", "Probe gap ≤ 1/50"),
        ("Bar", "Holdout accuracy ≥ 45/50"),
        ("Bar", "Holdout error ≤ 5‰"),
        ("Budget", "Two and a half hours."),
        ("Bar", "- RMSE 0.5"),
        ("Eval", "Holdout: 1 call every other day."),
        ("Bar", "Score >= 10⁶"),
        ("Constraints", "Time limit: 2 seconds"),
        ("Budget", "- Max 10 trials a cycle"),
        ("Stop", "- Stop if the composite falls below 0.2."),
        ("Stop", "- At least 20 cycles"),
        ("Stop", "- If there is no improvement for 3 cycles, try another approach."),
        ("Rules", "No data file above 0 KB."),
    ],
)
def test_a_rule_that_cannot_be_read_is_refused_with_its_line(heading, sentence):
    assert "goal.md:3:" in refusal(f"## {heading}\n\n{sentence}\n")


@pytest.mark.parametrize(
    "text",
    [
        "## Bar\nFail if:\n- Composite < 0.9",
        "## Bar\nEither of:\n- Composite >= 0.9",
        "## Bar\n### Stretch goal\n- Composite >= 0.9",
        "## Bar\nCurrent baseline:\n- Accuracy: 0.72",
        "## Stop\nDo not stop when:\n- No improvement in 3 cycles",
        "## Budget\nPer trial:\n- 2 hours",
        "## Stop\n- Plateau:\n  - 5 cycles",
    ],
)
def test_a_rule_whose_introduction_changes_its_meaning_is_refused(text):
    assert "goal.md:3:" in refusal(text) and "under “" in refusal(text)


def test_a_bar_that_does_not_fit_the_scorer_is_refused_at_the_start(project):
    assert "one category" in project.goal(
        "# Goal\nSquares that are odd.\n\n## Bar\nOdd >= 0.9"
    ).error(2, "start")
    project.write("harness/score.py", "print('{\"composite\": 55}')")
    assert "in percent" in project.goal("Bar: 93%").error(2, "start")
    assert project.goal("Bar: 93").ok("start")["best"]["composite"] == 55


def test_a_refusal_shows_wording_that_is_accepted():
    for heading, sentence in [
        ("Bar", "Nearly 1.0"),
        ("Stop", "- When bored"),
        ("Budget", "- Lots"),
    ]:
        message = refusal(f"## {heading}\n{sentence}")
        examples = message.partition("Write it like")[2].partition("If it is")[0].split("`")[1::2]
        assert examples
        parse_goal(f"Bar: 0.95\n\n## {heading}\n" + "".join(f"- {it}\n" for it in examples))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("## Bar\nHoldout ≥ 0.9\n\n## Stop\n- Bar reached: holdout ≥ 0.8", (2, 5)),
        ("---\nbar:\n  composite: 0.7\n---\n## Bar\nHoldout ≥ 0.9", (3, 6)),
        ("## Bar\n- precision ≥ 0.9\n- recall ≥ 0.9", (2, 3)),
        ("Lower is better.\n\n## Bar\nComposite ≥ 0.9", (1, 4)),
    ],
)
def test_statements_that_disagree_are_refused_with_both_lines(text, lines):
    assert "goal.md:{} and goal.md:{}".format(*lines) in refusal(text)


def test_front_matter_may_state_or_repeat_a_rule():
    goal = parse("---\nbar: {composite: 0.9, probe_gap: 1e-2}\nexplore_every: 4\n---\n## Bar\n90%")
    assert (goal.bar.composite, goal.bar.probe_gap, goal.explore_every) == (0.9, 0.01, 4)


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ("run: a\nsoluton: x", "goal.md:3: `soluton` is not a setting. The nearest is `solution`"),
        (
            "limits:\n  secs: 3",
            "goal.md:3: `limits.secs` is not a setting. The nearest is `limits.seconds`",
        ),
        ("memory: 1GiB", "The nearest is `limits.memory`"),
        ("limits: {memory: 2}", "such as 512MiB"),
        ("limits: {seconds: .nan}", "finite"),
        ("run: a\nrun: b", "goal.md:3: `run` is also set on line 2"),
        ("run: a: b", "goal.md:2: this is not valid YAML"),
        ("run: &a x\nscore: *a", "aliases"),
        ("solution: ../other", "below the campaign's folder"),
        ("holdout: {calls: 3}", "hours"),
        ("image: a\ndockerfile: b", "not both"),
    ],
)
def test_bad_front_matter_is_refused_with_the_remedy(front, expected):
    assert expected in refusal(f"---\n{front}\n---\n# Goal")


def test_unclosed_front_matter_and_run_together_lines_name_their_cause():
    assert "never closed" in refusal("---\nrun: x\n# Goal")
    assert "run together" in refusal("Notes first. ## /bar - Holdout ≥ 0.9")


def test_only_a_clause_that_is_wholly_enforced_is_called_enforced():
    goal = parse("""
        ## Constraints
        - No network.
        - No network, and no use of SciPy.
        - `tests/` is read-only.
        - `harness/` is read-only. Keep
          it short. Be kind.
    """)
    assert [(it.line, it.enforced) for it in goal.clauses] == [
        (2, True), (3, False), (4, False), (5, True), (5, False), (6, False)
    ]  # fmt: skip


@pytest.mark.parametrize(
    "saved",
    [
        DEFAULT.replace("\n", "\r\n").encode(),
        DEFAULT.encode("utf-8-sig"),
        DEFAULT.replace("\n", "  \n").encode(),
        DEFAULT.replace("≥ ", "≥\u00a0").replace("\n- ", "\n* ").encode(),
    ],
    ids=["CRLF", "BOM", "trailing spaces", "pasted"],
)
def test_a_goal_saved_another_way_gives_the_same_rules(new_project, saved):
    project = new_project().as_default_campaign()
    clean = project.ok("check")
    (project.root / "goal.md").write_bytes(saved)
    assert project.ok("check") == clean


def test_a_goal_in_another_encoding_or_past_the_limit_is_refused(project):
    (project.root / "goal.md").write_bytes("# Goal\n\ncafé".encode("cp1252"))
    assert "goal.md:3: this is not UTF-8" in project.error(2, "check")
    project.write("goal.md", "x" * 2**20)
    assert "over the limit" in project.error(2, "check")


def assert_sound_or_refused(text):
    try:
        goal = parse_goal(text)
    except UsageError as error:
        assert re.match(r"goal\.md:\d+", str(error)) and len(str(error)) < 10_000
        return
    assert all(1 <= clause.line <= len(text.splitlines()) for clause in goal.clauses)
    # A journal holds no infinity, and a database no integer past 64 bits.
    assert msgspec.json.decode(msgspec.json.encode(goal), type=Goal) == goal
    assert msgspec.msgpack.encode(goal)


NUMBERS = [
    "0",
    "-1",
    "0.5",
    "5%",
    "1e999",
    "1e-999",
    "1e300",
    "9" * 400,
    "٣",
    "²",
    "½",
    "1,0",
    "2k",
]
MARKUP = ["\n", "\n## ", "\n- ", "\n|-|\n", "\n> ", "```", "**", "<!--", "|", "-", "%", "$", "\0"]
RULES = [it for part in SENTENCES.values() for group in part for it in group] + [
    "Budget: 2 million tokens",
    "Budget: 1 hour 30 minutes",
    "Time limit: 5 minutes per trial",
    "No data file above 20 KB",
    "No table over 9 entries",
    "An interim report every 2 hours",
    "A gain < 0.1 counts as none",
]
RULE = st.builds(
    lambda rule, number: re.sub(r"[\d.]+", number, rule, count=1),
    st.sampled_from(RULES),
    st.sampled_from(NUMBERS),
)
WORD = st.sampled_from(DEFAULT.split(" ")) | st.sampled_from(NUMBERS + MARKUP) | st.text(max_size=3)


@fuzz(150, st.lists(WORD | RULE, max_size=25))
def test_any_text_gives_a_goal_or_a_clear_refusal(words):
    for heading in ("", "## Bar\n", "## Stop\n", "## Anti-goals\n", "## Entropy\n", "---\n"):
        assert_sound_or_refused(heading + " ".join(words))


def setting_names(schema):
    for name, inner in schema.get("properties", {}).items():
        yield [name]
        yield from ([name, *it] for it in setting_names(inner))


SETTING = st.sampled_from(list(setting_names(json.loads((SCHEMAS / "goal.json").read_text()))))
SCALARS = [
    "true",
    "~",
    "a",
    "''",
    "../a",
    ".nan",
    ".inf",
    "2001-13-01",
    "1.2.3KB",
    "1e999GiB",
    "0x_",
]
SCALARS += ["!!binary a", "!!set {a}", "!!bool a", "!!timestamp a", "!!int ''", "<<", '"\\ud800"']
YAML = st.recursive(
    st.sampled_from(NUMBERS + SCALARS),
    lambda inner: (
        st.builds("[{}, {}]".format, inner, inner)
        | st.builds("[{}]".format, inner)
        | st.builds("{{{}: {}}}".format, inner | st.sampled_from(["score", "threshold"]), inner)
    ),
    max_leaves=3,
)


@fuzz(200, SETTING, YAML)
def test_any_setting_gives_a_goal_or_a_clear_refusal(names, written):
    assert_sound_or_refused(f"---\n{': {'.join(names)}: {written}{'}' * (len(names) - 1)}\n---\n")


@pytest.mark.parametrize(
    "target",
    [
        "Get the p95 latency down.",
        "Make the solver faster.",
        "Find the shortest tour.",
        "Our goal is to reduce the error.",
        "The score is its runtime in seconds.",
    ],
)
def test_a_wish_for_less_needs_a_direction(target):
    with pytest.raises(UsageError, match="which way the composite runs"):
        parse_goal(f"# Goal\n\n{target}")
    assert parse_goal(f"# Goal\n\n{target} Lower is better.").minimise


def test_a_budget_for_each_run_is_its_time_limit():
    goal = parse_goal("## Constraints\n\nEach run has a fixed time budget of 5 minutes.")
    assert (goal.limits.seconds, goal.budget.hours) == (300, Goal().budget.hours)


def test_check_says_what_a_minimised_or_very_long_goal_does_without(calls_project):
    rule = "## Forced entropy\n\nIf a category stays at zero for 3 cycles, re-read the spec.\n\n"

    def standing(opening):
        found = calls_project.goal(f"{opening}\n\n{rule}").ok("check")
        return found["clauses"][-1]["enforced"], any("its middle" in it for it in found["notes"])

    assert standing("Square it.") == (True, False)
    assert standing("Lower is better.\n\n" + "More words. " * 2600) == (False, True)


def test_curled_quotes_in_the_front_matter_are_quotes(calls_project):
    straight = calls_project.ok("check")
    goal = calls_project.read("goal.md").replace(': "', ": “").replace('"', "”")
    calls_project.write("goal.md", goal)
    assert "“" in goal and calls_project.ok("check") == straight


def test_amounts_in_words_are_never_replaced_by_a_default():
    goal = parse("""
        ## Budget
        Two dozen cycles. No more than an hour.
        ## Anti-goals
        - No lookup table with more than a dozen entries.
        - No data file over half a megabyte.
    """)
    assert (goal.budget.cycles, goal.budget.hours, goal.anti_goals.literals) == (24, 1, 12)
    assert goal.anti_goals.data_file == 500_000


def test_a_gain_of_exactly_the_least_counts():
    goal = parse("## Stop\n- A move of < 0.05 counts as none.")
    assert not goal.counts_as_no_gain(0.35 - 0.3) and goal.counts_as_no_gain(0.049)
