"""Checking a campaign afterwards: here, by running it again, or on another machine."""
