"""General utilities that are not specific to recommender systems."""
