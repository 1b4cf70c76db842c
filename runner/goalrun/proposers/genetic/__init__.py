"""The model-free proposer: genetic programming that knows arithmetic, and nothing of any task."""
