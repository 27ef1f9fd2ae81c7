"""Rating, ranking and beyond-accuracy metrics."""
