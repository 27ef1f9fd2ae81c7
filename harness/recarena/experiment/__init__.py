"""A whole run: prepare the folds, tune and fit each model, and build the results."""
