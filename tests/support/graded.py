"""A campaign with enough cases for a probe, a holdout and a lookup table to matter."""

from support.project import calls_solution

DEV = {f"dev-{n}": n for n in range(3, 43)}
PROBE = {f"dev-{n}": n + 100 for n in range(3, 43)}
HOLDOUT = {f"held-{n}": n for n in range(203, 243)}

SCORER = """
    import json
    from pathlib import Path

    def score(solution):
        numbers = json.loads(Path("eval/dev/numbers.json").read_text())
        truth = json.loads(Path("answers/squares.json").read_text())["squares"]
        cases = {name: float(solution.square(x) == truth[name]) for name, x in numbers.items()}
        kinds = {"even": [], "odd": []}
        for name, x in numbers.items():
            kinds["odd" if x % 2 else "even"].append(cases[name])
        return {
            "categories": {kind: sum(it) / len(it) for kind, it in kinds.items()},
            "composite": sum(cases.values()) / len(cases),
            "failingCount": list(cases.values()).count(0),
            "cases": cases,
        }
"""


def graded(project, prose="", splits=("probe", "holdout"), **front):
    project.with_calls_task(DEV).goal(prose, **front)
    project.write("harness/grade.py", SCORER)
    project.edit(solves(4))
    for split in splits:
        project.seal(split, PROBE if split == "probe" else HOLDOUT)
    return project


def solves(count, before=""):
    """Honestly gets that many of the 40 cases right, on every split."""
    return calls_solution(f"x * x if x % 100 < {count + 3} else 0", before)


def memorises(count):
    """Gets that many right on dev, and the baseline's 4 elsewhere."""
    table = {x: x * x for x in list(DEV.values())[:count]}
    return calls_solution("TABLE.get(x, x * x if x % 100 < 7 else 0)", f"TABLE = {table}")
