"""The goalrun command."""
