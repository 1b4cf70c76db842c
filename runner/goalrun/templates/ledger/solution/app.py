"""The HTTP routes."""

import json
import os
import re
import tempfile
from http.server import BaseHTTPRequestHandler, HTTPServer

from reconcile import reconcile
from store import Store

ROUTE = re.compile(r"/books/([\w-]+)/(invoices|payments|reconciliation)")


class Routes(BaseHTTPRequestHandler):
    store: Store

    def do_POST(self):
        route = ROUTE.fullmatch(self.path)
        if not route or route[2] == "reconciliation":
            return self.answer(404, {"error": "no such route"})
        record = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        add = self.store.add_invoice if route[2] == "invoices" else self.store.add_payment
        add(route[1], record)
        return self.answer(201, record)

    def do_GET(self):
        route = ROUTE.fullmatch(self.path)
        if not route or route[2] != "reconciliation":
            return self.answer(404, {"error": "no such route"})
        book = route[1]
        return self.answer(200, reconcile(self.store.invoices(book), self.store.payments(book)))

    def answer(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_request(self, *_):
        pass


if __name__ == "__main__":
    Routes.store = Store(os.path.join(tempfile.mkdtemp(), "ledger.sqlite"))
    HTTPServer(("127.0.0.1", int(os.environ.get("GOALRUN_PORT", 8000))), Routes).serve_forever()
