"""A sandbox's way to one model: pinned, keyed, counted and capped by the runner."""
