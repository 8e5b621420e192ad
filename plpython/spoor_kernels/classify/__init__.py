"""The Python engine of the K-means Bayesian classifier."""
