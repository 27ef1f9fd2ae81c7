"""Fitting a pipeline on all the data, answering in the caller's ids, and saving it."""
