"""Checks of the incumbent that owe nothing to the search."""
