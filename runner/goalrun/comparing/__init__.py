"""Configurations side by side, over several seeds at one budget."""
