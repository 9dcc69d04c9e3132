"""Simulating, evaluating and calibrating."""
