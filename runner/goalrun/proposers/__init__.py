"""Who edits the solution."""
