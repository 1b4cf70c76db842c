"""A node behind SSH: numbered calls on stdin, and their answers on stdout in any order."""

import logging
import os
import signal
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from goalrun.placement.bootstrap import GREETING

HEARTBEAT, HEARTBEAT_SECONDS = 0, 10
NOTICE = "goalrun: "
# A connection that dies silently would otherwise keep the answers here for hours.
_LONGEST_SILENCE = 120
_HEADER = struct.Struct("!QQ")


def write_frame(stream: IO[bytes], number: int, message: bytes) -> None:
    stream.write(_HEADER.pack(number, len(message)) + message)
    stream.flush()


def read_frame(stream: IO[bytes]) -> tuple[int, bytes] | None:
    if len(header := stream.read(_HEADER.size)) == _HEADER.size:
        number, size = _HEADER.unpack(header)
        if len(message := stream.read(size)) == size:
            return number, message
    return None


def main() -> None:
    from goalrun.placement.node import Node

    answers, turn = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)
    logging.basicConfig(level=logging.INFO, format=f"{NOTICE}%(message)s")
    node, threads = Node(), ThreadPoolExecutor(1024)

    def answer(number: int, call: bytes) -> None:
        reply = node.answer(call)
        with turn:
            write_frame(answers, number, reply)

    answers.write(GREETING + b"ready\n")
    answers.flush()
    signal.alarm(_LONGEST_SILENCE)
    while frame := read_frame(sys.stdin.buffer):
        signal.alarm(_LONGEST_SILENCE)
        if frame[0] != HEARTBEAT:
            threads.submit(answer, *frame)
    node.close()
    os._exit(0)


if __name__ == "__main__":
    main()
