"""VBLE: variational inference in the latent space."""
