"""How likely an observation is, given a scene. Each kind is one module."""
