"""The content of each section of a report, independent of the output format."""
