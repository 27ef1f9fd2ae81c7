"""Models that recarena implements itself."""
