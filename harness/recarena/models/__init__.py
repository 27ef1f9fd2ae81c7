"""Finding a model's adapter, and checking its parameters."""
