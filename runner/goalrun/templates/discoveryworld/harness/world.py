"""One world, played with the solution. The scorecard holds the answers, so it never crosses."""

import contextlib
import json
import os
import random
import socket

from discoveryworld.DiscoveryWorldAPI import DiscoveryWorldAPI

SCENARIOS = {"sickness": "Space Sick", "chemistry": "Combinatorial Chemistry"}
ACTION_MEMBERS = ("action", "arg1", "arg2", "chosen_dialog_option_int")
LONGEST_REPLY = 2**20


class UnscorableError(Exception):
    pass


def load(theme, seed):
    """It changes this process's `random`, so each world needs a process of its own."""
    master = random.Random(seed)

    class Seeded(random.Random):
        # The simulator makes generators with no seed, and they place and colour things.
        def __init__(self, given=None):
            super().__init__(master.getrandbits(64) if given is None else given)

    random.Random = Seeded
    random.seed(seed)
    api = DiscoveryWorldAPI()
    api.FRAME_DIR = f"/tmp/frames-{os.getpid()}/"
    api.loadScenario(SCENARIOS[theme], "Normal", seed, 1)
    api.world.saveWorldHistory = lambda: None  # it is for replays, and takes most of a tick
    return api


def act(api, line):
    """The reply's thought, and what was wrong with its action."""
    try:
        reply = json.loads(line)
        action = {name: reply[name] for name in ACTION_MEMBERS if name in reply}
        thought = str(reply.get("thought", ""))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return "", ["The reply was not one JSON object."]
    try:
        return thought, api.performAgentAction(0, action)["errors"] or []
    except Exception:  # the simulator trusts its arguments
        return thought, ["The action's arguments could not be used."]


def play(theme, seed, steps, port):
    """The task's scorecard, and the solution's thoughts."""
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        api = load(theme, seed)
        with socket.create_connection(("127.0.0.1", port)) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            thoughts = converse(api, link, steps)
        return api.getTaskScorecard()[0], thoughts


def converse(api, link, steps):
    replies, thoughts, errors = link.makefile("rb"), [], []
    rules = {
        "type": "start",
        "actions": api.listKnownActions(),
        "action_help": api.additionalActionDescriptionString(),
        "locations": list(api.listTeleportLocationsDict()),
        "max_steps": steps,
    }
    unsent = [rules]
    for step in range(1, steps + 1):
        observation = api.ui[0].renderJSON()  # as text alone: the pictures take ten times longer
        unsent.append(
            {"type": "observation", "step": step, "observation": observation, "errors": errors}
        )
        line = b""
        with contextlib.suppress(ConnectionError):
            link.sendall("".join(json.dumps(it) + "\n" for it in unsent).encode())
            line = replies.readline(LONGEST_REPLY)
        if not line.endswith(b"\n"):
            raise UnscorableError(f"agent.py exited, or wrote over 1 MiB on a line, at step {step}")
        thought, errors = act(api, line)
        thoughts.append(thought)
        if all(task["completed"] for task in observation["taskProgress"]):
            break
        api.tick()
        unsent = []
    return thoughts
