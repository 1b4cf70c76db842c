"""Where sandboxes run: here, on an SSH host, on Slurm or on Ray."""
