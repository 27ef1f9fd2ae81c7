"""Matrix factorisation for ratings: four models over two solvers."""
