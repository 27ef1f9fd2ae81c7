"""From a model's raw scores to top-k lists, by the same rules for every model."""
