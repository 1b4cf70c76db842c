"""A weak ReAct harness: one stateless call a step, with its last few steps as its only memory."""

import json
import os
import sys
import urllib.request

REMEMBERED_STEPS = 5
INSTRUCTIONS = (
    "You are a scientist in a simulated world. Reply with one JSON object: your `thought`, and an "
    "`action` with its arguments. In a dialog, give `chosen_dialog_option_int` in place of an action."
)


def ask(prompt):
    request = urllib.request.Request(
        os.environ["DISCOVERYWORLD_LLM_API_BASE"] + "/chat/completions",
        json.dumps(
            {
                "model": os.environ["DISCOVERYWORLD_LLM_MODEL"],
                "messages": [{"role": "user", "content": prompt}],
            }
        ).encode(),
        {"Authorization": "Bearer " + os.environ["DISCOVERYWORLD_LLM_API_KEY"]},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"] or ""


def action_in(reply):
    try:
        return json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
    except ValueError:
        return {"thought": reply[:500]}


def main():
    rules, history = {}, []
    for message in map(json.loads, sys.stdin):
        if message["type"] == "start":
            rules = message
            continue
        parts = {"Rules": rules, "Your last steps": history[-REMEMBERED_STEPS:], "Now": message}
        shown = "\n\n".join(f"{title}: {json.dumps(it)}" for title, it in parts.items())
        history.append(action_in(ask(f"{INSTRUCTIONS}\n\n{shown}")))
        print(json.dumps(history[-1]), flush=True)


if __name__ == "__main__":
    main()
