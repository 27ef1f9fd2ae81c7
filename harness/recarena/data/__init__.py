"""Load data sets: parse files, infer column roles, and download the built-in data sets."""
