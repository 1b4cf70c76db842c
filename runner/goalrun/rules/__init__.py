"""The rules of goal.md that read a history: entropy, stops, the gap's trend and noise."""
