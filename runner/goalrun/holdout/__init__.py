"""The budgeted holdout, and the verdict that it allows."""
