"""A Unix socket in front of Docker's, so that a test can cut its own connections and no others."""

import contextlib
import os
import socket
import socketserver
import tempfile
import threading


def _pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class _Forwarder(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.server.engine)
            self.server.sockets += [self.request, engine]
            if not self.server.is_cut:
                threading.Thread(target=_pump, args=[self.request, engine], daemon=True).start()
                _pump(engine, self.request)


class EngineProxy(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()  # a socket's path must be short
        self.engine = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
        self.sockets, self.is_cut = [], False
        super().__init__(f"{self._folder.name}/engine", _Forwarder)
        self.url = f"unix://{self.server_address}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        self.shutdown()
        self.server_close()
        self._folder.cleanup()

    def cut(self):
        self.is_cut = True
        while self.sockets:
            with contextlib.suppress(OSError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_cut = False
