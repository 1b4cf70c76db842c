"""Dev restated: making the probe, and scoring an incumbent on it."""
