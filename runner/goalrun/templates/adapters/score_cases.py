"""The share of cases whose output is their answer. Spacing, line ends and JSON's layout do not count."""

import json
from decimal import Decimal
from pathlib import Path


def meaning(data):
    text = data.decode("utf-8-sig", "surrogateescape")
    try:
        value = json.loads(text, parse_float=Decimal)  # a float would drop digits
        return value.split() if isinstance(value, str) else typed(value)  # quotes do not count
    except (ValueError, ArithmeticError, RecursionError):
        return text.split()


def typed(value):
    """So that true is not 1."""
    if isinstance(value, dict):
        return {name: typed(it) for name, it in value.items()}
    return tuple(map(typed, value)) if isinstance(value, list) else {(type(value) is bool, value)}


def is_right(case):
    output = Path("out", case.name)
    answer = b"".join(it.read_bytes() for it in sorted(case.iterdir()))
    return output.is_file() and meaning(output.read_bytes()) == meaning(answer)


cases = {it.name: float(is_right(it)) for it in sorted(Path("answers").iterdir())}
failing = [name for name, it in cases.items() if not it]
line = {
    "composite": 1 - len(failing) / len(cases),
    "failingCount": len(failing),
    "cases": cases,
    "feedback": f"Wrong on: {', '.join(failing[:20])}" if failing else "",
}
print(json.dumps(line))
