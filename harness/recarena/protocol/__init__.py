"""The evaluation protocol: id encoding, filters, splits, folds and positives."""
