"""Recording what NumPy code and programs do to an array, as one graph of standard operators."""
