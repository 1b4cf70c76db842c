"""A solution and a scorer meet across the wall."""
