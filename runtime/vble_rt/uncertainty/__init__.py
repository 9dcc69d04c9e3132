"""Posterior samples, and sums over regions."""
