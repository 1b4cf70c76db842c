"""One goal, spelt in many ways, always gives the same rules."""

import pytest
from goalrun.errors import UsageError
from goalrun.goal.load import load_goal
from goalrun.goal.parse import parse_goal
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.spellings import SENTENCES

RULES = (0.95, 0.9, 0.02, 6, 48, 5, 3, 4, 8, 20, False)
HEADINGS = {
    "bar": ["/bar", "Bar", "Success Criteria", "The bar", "Definition of done", "Acceptance"],
    "stop": ["/stop_conditions", "Stop conditions", "When to stop", "Exit criteria", "Stopping"],
    "entropy": ["/forced_entropy", "Entropy rules", "Forced entropy", "Exploration"],
    "budget": ["Budget", "Budgets", "Compute budget"],
}
ASIDES = [
    "",
    "> 0.8 would not do, nor 9 cycles.",
    "<!--\nBar: 0.5\n-->",
    "# Ideas\n\n- Try 5 layers, or 12.",
]


@st.composite
def spellings(draw):
    def one_of(choices):
        return draw(st.sampled_from(choices))

    heading = one_of(
        ["## {}", "### {}", "## 2. {}", "{}\n---", "## {} ##", "# {}", "**{}**", "## {} 🎯"]
    )
    case, blocks = one_of([str, str.upper, str.title]), []
    for section in draw(st.permutations(list(HEADINGS))):
        lines = [one_of(it) for it in draw(st.permutations(SENTENCES[section]))]
        style = one_of(["- {}", "* {}.", "1. {}", "- [ ] {}", "{}.\n", "| {} |"])
        if "|" not in style and draw(st.booleans()):  # wrapped in mid-sentence
            lines = ["\n   ".join(it.split(" ", 1)) for it in lines]
        body = "| Rule |\n|---|\n" * ("|" in style) + "\n".join(map(style.format, lines))
        blocks += [heading.format(case(one_of(HEADINGS[section]))), body, one_of(ASIDES)]
    text = "\n\n".join(["# Sort the mail", *blocks]) + "\n"
    return (one_of(["", "\ufeff"]) + text.replace("\n", one_of(["\n", "\r\n"]))).encode()


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(spellings())
def test_every_spelling_gives_the_same_rules(tmp_path, saved):
    (tmp_path / "goal.md").write_bytes(saved)
    goal = load_goal(tmp_path)
    bar, holdout, budget = goal.bar, goal.holdout, goal.budget
    assert (
        *(bar.composite, bar.category_floor, bar.probe_gap, holdout.calls, holdout.hours),
        *(goal.saturation_cycles, goal.spiral_cycles, goal.explore_every),
        *(budget.hours, budget.dollars, goal.minimise),
    ) == RULES


@pytest.mark.parametrize(
    ("target", "bar", "expected"),
    [
        ("Scores run from 0 to 100.", "90 out of 100 on holdout", (90, False)),
        ("Score well.", "Holdout ≥ 90 (0–100 scale)", (90, False)),
        ("Score well.", "Holdout ≥ 85 points", (85, False)),
        ("Classify.", "Top-1 accuracy of at least 85%", (0.85, False)),
        ("The score is the speedup.", "speedup ≥ 2x", (2, False)),
        ("The score is p95 latency, in ms.", "p95 latency ≤ 120 ms on holdout", (120, True)),
        ("Get the lowest val_bpb.", "val_bpb of 0.9", (0.9, True)),
    ],
)
def test_other_scales_and_named_metrics(target, bar, expected):
    goal = parse_goal(f"## Target\n{target}\n## Bar\n{bar}")
    assert (goal.bar.composite, goal.minimise) == expected


@pytest.mark.parametrize(
    "text",
    [
        "## Target\nThe score is latency.\n## Bar\nlatency ≤ 120 ms",  # the scorer may print seconds
        "## Target\nScore.\n## Constraints\n- At most $5 for each trial",
        "## Target\nScore.\n## Bar\nThe interval's lower bound must be ≥ 0.8",
    ],
)
def test_what_could_be_misread_is_refused_with_its_line(text):
    with pytest.raises(UsageError, match=r"goal\.md:4"):
        parse_goal(text)
