"""The prior file, its manifest and its checks."""
