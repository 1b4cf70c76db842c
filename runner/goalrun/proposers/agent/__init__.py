"""A command-line coding agent as the proposer, in a sandbox whose one way out is the runner."""
