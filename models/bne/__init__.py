"""The Bayesian nonparametric ensemble."""
