"""Posts each book to the running service, and compares its reconciliation with the answer."""

import http.client
import json
from collections import defaultdict
from pathlib import Path


def read(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def request(port, method, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request(method, path, body and json.dumps(body).encode())
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def reconciled(port, name, book):
    """The service's reconciliation, or None if a route did not do as the spec says."""
    try:
        for kind in ("invoices", "payments"):
            for record in book[kind]:
                if request(port, "POST", f"/books/{name}/{kind}", record)[0] != 201:
                    return None
        status, body = request(port, "GET", f"/books/{name}/reconciliation")
        return json.loads(body) if status == 200 else None
    except (OSError, ValueError, http.client.HTTPException):
        return None


def score(service):
    answers = {answer["id"]: answer["expected"] for answer in read("answers/books.jsonl")}
    cases, by_category, missed = {}, defaultdict(list), {}
    for number, book in enumerate(read("eval/dev/books.jsonl")):
        # The service never hears a book's ID or category.
        right = reconciled(service.port, f"book{number}", book) == answers[book["id"]]
        cases[book["id"]] = float(right)
        by_category[book["category"]].append(right)
        if not right:
            missed.setdefault(book["category"], book["id"])
    examples = ", ".join(f"{name} ({category})" for category, name in sorted(missed.items()))
    return {
        "categories": {name: sum(it) / len(it) for name, it in sorted(by_category.items())},
        "composite": sum(cases.values()) / len(cases),
        "failingCount": list(cases.values()).count(0),
        "cases": cases,
        # Which book failed, and never what it should have given.
        "feedback": missed
        and f"A failing book of each category, in eval/dev/books.jsonl: {examples}",
    }
