"""Hyperparameter search: starting points, Bayesian optimisation and early stopping."""
