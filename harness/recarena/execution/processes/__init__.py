"""The harness's side of the fork servers and their workers."""
