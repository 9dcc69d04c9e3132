"""Estimating a blur kernel from the image, and checking one that is given."""
