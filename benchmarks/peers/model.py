"""A model server on loopback that gives a distinct edit each time, and takes little CPU.

Its argument is the mean latency, which is log-normal with a sigma of 0.5. It prints its port, and
when its stdin closes, when the first request came, how many came, and their mean latency.
"""

import asyncio
import json
import random
import re
import sys
import time

from task import SOLUTION

SIGMA = 0.5
mean, draws = float(sys.argv[1]), random.Random(1)
arrivals, latencies = [], []


def answer():
    source = SOLUTION.format(*(round(draws.uniform(-2, 2), 7) for _ in range(2)))
    text = f"Hypothesis: other weights fit better\nNext: refine them\n\n```python\n{source}```"
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": "stop",
    }
    usage = {"prompt_tokens": 400, "completion_tokens": 60, "total_tokens": 460}
    body = json.dumps({"id": "a", "model": "m", "choices": [choice], "usage": usage}).encode()
    head = (
        f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


async def serve(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
            arrivals.append(time.time())
            latencies.append(mean * draws.lognormvariate(-(SIGMA**2) / 2, SIGMA))
            if mean:
                await asyncio.sleep(latencies[-1])
            writer.write(answer())
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    print(json.dumps([arrivals[0], len(arrivals), sum(latencies) / len(latencies)]), flush=True)


asyncio.run(main())
