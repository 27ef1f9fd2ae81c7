"""A ranker over the lists of other models."""
