"""Reports, built from stored results alone."""
