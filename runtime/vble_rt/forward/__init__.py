"""The forward model: operators, kernels, noise and likelihoods."""
