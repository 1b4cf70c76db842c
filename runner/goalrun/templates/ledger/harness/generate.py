"""Makes books with known reconciliations, from the secret in GOALRUN_SEED.

Each situation is built together with its outcome, so nothing here reconciles anything.
"""

import datetime
import json
import os
import random
import sys
from pathlib import Path

BOOKS_PER_CATEGORY = {"dev": 12, "holdout": 30}
MEMOS = ["{}", "Payment for {}", "{} thank you", "ref: {}."]


class Book:
    def __init__(self, draw):
        self.draw = draw
        self.day = datetime.date(2025, 1, 1) + datetime.timedelta(draw.randrange(300))
        self.numbers = iter(draw.sample(range(10_000, 100_000), 60))
        self.invoices, self.payments, self.outcomes, self.unapplied = [], [], {}, 0

    def later(self):
        self.day += datetime.timedelta(self.draw.randint(1, 6))
        return self.day.isoformat()

    def customer(self):
        letters = [self.draw.choice(it) for it in ["bdfgkmnprstv", "aeiou"] * 4]
        return f"{''.join(letters).title()} {self.draw.choice(['Foods', 'Tools', 'Print'])}"

    def invoice(self, customer=None, amount=None):
        record = {
            "id": f"INV-{next(self.numbers)}",
            "customer": customer or self.customer(),
            "amount": amount or self.draw.randrange(20_000, 900_000),
            "issued": self.later(),
        }
        self.invoices.append(record)
        self.expect(record, "open", 0)
        return record

    def payment(self, amount, payer, memo, **more):
        record = {"bank_ref": f"TX-{next(self.numbers)}", "payer": payer, "amount": amount}
        self.payments.append({**record, "received": self.later(), "memo": memo, **more})
        return self.payments[-1]

    def pay(self, amount, *invoices):
        spell = self.draw.choice([str.upper, str.upper, str.lower])
        memo = self.draw.choice(MEMOS).format(", ".join(spell(it["id"]) for it in invoices))
        return self.payment(amount, invoices[0]["customer"], memo)

    def expect(self, invoice, status, paid):
        self.outcomes[invoice["id"]] = {"status": status, "paid": paid}

    def share(self, invoice, least, most):
        return invoice["amount"] * self.draw.randint(least, most) // 1000


def exact(book):
    invoice = book.invoice()
    book.pay(invoice["amount"], invoice)
    book.expect(invoice, "paid", invoice["amount"])


def partial(book):
    invoice = book.invoice()
    first = book.share(invoice, 200, 700)
    book.pay(first, invoice)
    book.expect(invoice, "partial", first)
    if book.draw.random() < 0.6:
        extra = book.draw.choice([0, book.share(invoice, 10, 100)])
        book.pay(invoice["amount"] - first + extra, invoice)
        book.expect(invoice, "paid", invoice["amount"])
        book.unapplied += extra


def batch(book):
    customer = book.customer()
    invoices = [book.invoice(customer) for _ in range(book.draw.randint(2, 3))]
    book.draw.shuffle(invoices)
    *filled, last = invoices
    rest = book.draw.choice([last["amount"], book.share(last, 200, 800)])
    book.pay(sum(it["amount"] for it in filled) + rest, *invoices)
    for invoice in filled:
        book.expect(invoice, "paid", invoice["amount"])
    book.expect(last, "paid" if rest == last["amount"] else "partial", rest)


def duplicates(book):
    invoice = book.invoice()
    half = invoice["amount"] // 2
    book.payments.append(dict(book.pay(half, invoice)))
    book.expect(invoice, "partial", half)
    if book.draw.random() < 0.5:  # alike, but with a reference of its own, so it counts
        book.pay(invoice["amount"] - half, invoice)
        book.expect(invoice, "paid", invoice["amount"])


def unreferenced(book):
    others = book.invoice()
    oldest = book.invoice(amount=others["amount"])
    book.invoice(oldest["customer"], oldest["amount"])
    payer = book.draw.choice([str.upper, str.title])(oldest["customer"])
    book.payment(oldest["amount"], payer + book.draw.choice(["", " Ltd"]), "Thank you")
    book.expect(oldest, "paid", oldest["amount"])
    if book.draw.random() < 0.5:
        book.unapplied += book.payment(book.share(oldest, 100, 500), payer, "")["amount"]


def fees(book):
    for status, least, most in (("paid", 982, 999), ("partial", 950, 977)):
        invoice = book.invoice()
        book.expect(invoice, status, book.pay(book.share(invoice, least, most), invoice)["amount"])


def reversals(book):
    invoice = book.invoice()
    bounced = book.pay(invoice["amount"], invoice)
    book.payment(invoice["amount"], invoice["customer"], "Returned", reverses=bounced["bank_ref"])
    if book.draw.random() < 0.5:
        book.pay(invoice["amount"], invoice)
        book.expect(invoice, "paid", invoice["amount"])


def books(draw, count):
    situations = [exact, partial, batch, duplicates, unreferenced, fees, reversals] * count
    for situation, number in zip(
        situations, draw.sample(range(10**5, 10**6), len(situations)), strict=True
    ):
        book, name = Book(draw), f"book-{number}"
        book.invoice()  # one that nobody pays
        situation(book)
        exact(book)
        for records in (book.invoices, book.payments):
            draw.shuffle(records)
        posted = {"invoices": book.invoices, "payments": book.payments}
        expected = {"invoices": book.outcomes, "unapplied": book.unapplied}
        yield (
            {"id": name, "category": situation.__name__, **posted},
            {"id": name, "expected": expected},
        )


if __name__ == "__main__":
    split = sys.argv[1] if sys.argv[1:] else "holdout"
    made = books(random.Random(os.environ["GOALRUN_SEED"]), BOOKS_PER_CATEGORY[split])
    for part, records in zip(("inputs", "answers"), zip(*made, strict=True), strict=True):
        path = Path("out", split, part, "books.jsonl")
        path.parent.mkdir(parents=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
