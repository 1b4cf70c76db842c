"""Long jobs. Each is a folder in the vault, and a process of its own that outlives a controller."""
