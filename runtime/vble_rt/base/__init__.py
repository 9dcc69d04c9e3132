"""Arrays, layouts, atomic writes and workers."""
