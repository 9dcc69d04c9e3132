"""Planning, scheduling and blending tiles."""
