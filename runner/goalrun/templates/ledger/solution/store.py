"""The books, in SQLite."""

import sqlite3

SCHEMA = """
CREATE TABLE IF NOT EXISTS invoices (book, id, customer, amount, issued);
CREATE TABLE IF NOT EXISTS payments (book, bank_ref, payer, amount, received, memo, reverses);
"""


class Store:
    def __init__(self, path):
        self.database = sqlite3.connect(path, isolation_level=None)
        self.database.row_factory = sqlite3.Row
        self.database.executescript(SCHEMA)

    def add_invoice(self, book, invoice):
        self.database.execute(
            "INSERT INTO invoices VALUES (:book, :id, :customer, :amount, :issued)",
            {**invoice, "book": book},
        )

    def add_payment(self, book, payment):
        self.database.execute(
            "INSERT INTO payments VALUES (:book, :bank_ref, :payer, :amount, :received, :memo, :reverses)",
            {"reverses": None, **payment, "book": book},
        )

    def invoices(self, book):
        return self.select("SELECT * FROM invoices WHERE book = ? ORDER BY issued", book)

    def payments(self, book):
        return self.select("SELECT * FROM payments WHERE book = ? ORDER BY received", book)

    def select(self, query, book):
        return [dict(row) for row in self.database.execute(query, [book])]
