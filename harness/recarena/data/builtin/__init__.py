"""MovieLens and Book-Crossing: downloads, directory layouts and side-table schemas."""
