"""The results folder: its manifest and tables."""
