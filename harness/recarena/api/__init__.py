"""The Python interface, which the `recarena` package exports."""
