"""The phrases that state a rule, in normalised wording, and the facts that each gives."""
