"""goal.md, read into one typed value."""
