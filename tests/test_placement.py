"""Choosing a placement. `make test-cluster` has the tests that need one."""

import pytest
from goalrun.errors import UsageError
from goalrun.placement.slurm import exit_code_of, minutes_of
from goalrun.placement.target import target_of
from goalrun.settings import load_settings


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Here", "here"),
        ("ssh:box", "ssh://box"),
        (" ssh://me@corp@box.lab:22/ ", "ssh://me@corp@box.lab:22"),
        ("SLURM:gpu,big", "slurm:gpu,big"),
        ("ray:10.0.0.1:6379", "ray:10.0.0.1:6379"),
    ],
)
def test_a_place_is_read_as_people_type_it(typed, meant):
    assert str(target_of(typed)) == meant == str(target_of(meant))


@pytest.mark.parametrize(
    "typed",
    ["box", "ssh://", "ssh://-oProxyCommand=x", "ssh://a;b", "slurm:-x", "ray://head:10001"],
)
def test_anything_else_is_refused_and_never_becomes_an_option(project, typed):
    with pytest.raises(UsageError, match="Use here, ssh"):
        target_of(typed)
    assert "Use here, ssh" in project.error(2, "score", f"--on={typed}")


@pytest.mark.parametrize(
    ("time", "minutes"),
    [("90", 90), ("90:30", 90.5), ("8:00:00", 480), ("1-2", 1560), ("1-02:30", 1590)],
)
def test_yaml_does_not_take_on_for_true_or_a_time_for_a_number(tmp_path, time, minutes):
    (tmp_path / "goalrun.yaml").write_text(f"on: slurm\ntuning: on\nslurm:\n  time: {time}\n")
    settings = load_settings(tmp_path, {})
    assert (settings.on, settings.tuning, minutes_of(settings.slurm.time)) == (
        "slurm",
        True,
        minutes,
    )


def test_what_cannot_move_is_refused_before_any_connection(project, monkeypatch, server):
    monkeypatch.setenv("PATH", "/nowhere")
    assert "login node" in project.error(5, "score", "--on", "slurm")
    assert "--sandbox docker" in project.error(2, "score", "--on=ssh://box", "--sandbox=bubblewrap")
    project.goal(dry_run="true", model={"for": ["solution"], "name": "m"})
    assert "the key stays here" in project.error(2, "score", "--on", "ssh://box")


def test_a_jobs_exit_code_is_read_in_both_of_slurms_spellings():
    shown = ("0", "0:0", "", str(143 << 8), "143:0", "9", "0:9")
    assert list(map(exit_code_of, shown)) == [0, 0, 0, 143, 143, -9, -9]
