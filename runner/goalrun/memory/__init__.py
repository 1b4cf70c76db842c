"""The memory seam: history in, bounded text out."""
