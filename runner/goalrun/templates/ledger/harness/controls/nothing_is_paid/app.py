"""A known-bad control: it accepts everything and gives a constant answer."""

import os
from http.server import BaseHTTPRequestHandler, HTTPServer


class Constant(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"invoices": {}, "unapplied": 0}')


HTTPServer(("127.0.0.1", int(os.environ["GOALRUN_PORT"])), Constant).serve_forever()
