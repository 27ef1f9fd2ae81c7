"""From a table to interactions: column roles, times and side tables."""
