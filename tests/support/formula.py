"""A campaign that fits a formula, and a model that answers from its prompt alone."""

import re
import zlib

from support.model_server import says
from support.project import calls_solution

SCORER = """
    import math

    def errors(solution, count):
        points = [1 + at / 8 for at in range(count)]
        pairs = zip(points, solution.square.map(points))
        return [abs(math.asinh(it) - math.asinh(3.7 * x**2.5)) for x, it in pairs]

    def score(solution):
        cases = errors(solution, 16)
        return {"composite": math.hypot(*cases) / 4, "cases": cases}

    def without_cases(solution):
        return {"composite": score(solution)["composite"]}

    def in_steps(solution):
        return {"composite": round(score(solution)["composite"], 2)}

    def quick(solution):
        return {"composite": sum(errors(solution, 2)) / 2}
"""


def formula(project, start="x", scorer="score", prose="", **front):
    project.with_calls_task().goal(
        f"Fit the orbital period. Lower is better.\n\n{prose}",
        score=f"harness/grade.py:{scorer}",
        **front,
    )
    project.write("harness/grade.py", SCORER)
    project.edit(calls_solution(start))
    return project


def function(expression, name="square", argument="x"):
    return says(
        f"Hypothesis: try {expression}\n```python\ndef {name}({argument}):\n    return {expression}\n```"
    )


def is_reflection(request):
    return request["messages"][0]["content"].startswith("You are the reflector")


def by_prompt(request):
    """The same prompt always gets the same reply, in whatever order the calls arrive."""
    prompt = request["messages"][0]["content"]
    draw = zlib.crc32(prompt.encode())
    if is_reflection(request):
        return says(
            f"Lesson: lesson {draw}\nNotes: notes {draw}\nConcept: Idea {draw}: powers help"
        )
    name, argument = re.search(
        r"def (\w+)\((\w+)\)", prompt.rpartition("## The solution")[2]
    ).groups()
    return function(
        f"{1 + draw % 97} * {argument} ** {1 + draw // 97 % 3} / {1 + draw // 300 % 41}",
        name,
        argument,
    )
