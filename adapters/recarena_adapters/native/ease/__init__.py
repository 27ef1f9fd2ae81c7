"""EASE, with its dense, dual and sparse solvers."""
