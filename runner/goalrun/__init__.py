"""Runs a scored optimisation loop in sandboxes and enforces its goal.md."""

__version__ = "0.1.0"
