"""Commands that start from stored results: verify, export and recommend."""
