"""Operators that no tile can hold: a 3-D blur, and any linear operator that the user brings."""
