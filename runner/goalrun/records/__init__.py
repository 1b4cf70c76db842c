"""The journal, and everything derived from it."""
