"""The report: one page that says what happened, and whether to believe it."""
