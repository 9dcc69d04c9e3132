"""The linear start."""
