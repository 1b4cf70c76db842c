"""A solution and a scorer that do next to nothing, under two contracts."""

SOLUTION = "import numpy\n# EVOLVE-BLOCK-START\ndef f(x):\n    return x + 1.0\n# EVOLVE-BLOCK-END\n"
CONTRACTS = {
    "calls": {
        "goal.md": "---\nscore: harness/grade.py:score\n---\n",
        "solution/main.py": SOLUTION,
        "harness/grade.py": "def score(solution):\n"
        "    return {'composite': -abs(float(solution.f(2.0)) - 42)}\n",
    },
    "files": {
        "goal.md": "---\nrun: python3 solution/main.py\nscore: python3 harness/score.py\n---\n",
        "solution/main.py": SOLUTION + "open('out/y', 'w').write(str(float(f(2.0))))\n",
        "harness/score.py": "import json\n"
        "print(json.dumps({'composite': -abs(float(open('out/y').read()) - 42)}))\n",
    },
}
