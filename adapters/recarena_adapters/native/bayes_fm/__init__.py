"""The Bayesian factorization machine and its Gibbs sampler."""
