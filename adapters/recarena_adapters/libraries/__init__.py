"""Adapters for other libraries: one module for each, holding all of its quirks."""
