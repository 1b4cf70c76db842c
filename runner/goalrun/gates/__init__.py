"""Checks that a solution must pass before it is scored."""
