"""From a model's output to scores, confidence intervals and significance tests."""
