"""Making a campaign out of work that already exists."""
