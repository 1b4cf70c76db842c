"""A proposer gives a skeleton, and a classical optimiser fits its constants."""
