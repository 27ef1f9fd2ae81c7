"""Half an epoch of alternating least squares: a ridge regression for each row of a matrix.

Conjugate gradients start from the row's previous solution, so a few steps come close to the exact
one, at a cost linear in the factors (Takacs, Pilaszy and Tikk, 2011). No step raises the loss.
"""

import numpy as np

from recarena_adapters._numerics.primitives import axpy, dot, kernel
from recarena_adapters.native.mf.rating_matrix import RatingCSR

TOLERANCE = 1e-12  # a smaller squared gradient is rounding error


@kernel
def _compute_gradient(
    out: np.ndarray,
    x: np.ndarray,
    target_scale: np.float32,
    matrix: RatingCSR,
    row: int,
    column_vectors: np.ndarray,
    column_biases: np.ndarray,
    ridges: np.ndarray,
) -> None:
    """Compute X'W(X x - target_scale y) + ridges x into `out`, where x[-1] is the bias.

    That is the gradient if `target_scale` is 1, and the Hessian times x if it is 0.
    """
    for j in range(len(out)):
        out[j] = ridges[j] * x[j]
    rating_column_count = matrix.n_items if row < matrix.n_users else 0
    bias = x[-1]
    bias_gradient = np.float32(0)
    for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1])):
        column = np.uint32(matrix.columns[entry])  # unsigned: no check for a negative index
        error = dot(column_vectors[column], x) - target_scale * matrix.values[entry]
        if column < rating_column_count:
            error += bias + target_scale * column_biases[column]
            bias_gradient += error
        else:
            error *= matrix.attribute_weight
        axpy(error, column_vectors[column], out)
    out[-1] += bias_gradient


@kernel
def solve_rows(
    matrix: RatingCSR,
    column_vectors: np.ndarray,
    column_biases: np.ndarray,
    vectors: np.ndarray,
    biases: np.ndarray,
    vector_ridges: np.ndarray,
    bias_ridge: float,
    biased: bool,
    steps: int,
) -> None:
    """Take conjugate-gradient steps on each row's vector and bias, with the columns held fixed."""
    width = vectors.shape[1]
    buffers = np.zeros((6, width + 1), np.float32)
    x = buffers[0]
    ridges = buffers[1]
    preconditioner = buffers[2]
    gradient = buffers[3]
    direction = buffers[4]
    hessian_product = buffers[5]
    for row in range(len(vectors)):
        entry_count = matrix.starts[row + 1] - matrix.starts[row]
        if entry_count == 0:
            continue
        # The preconditioner assumes that the columns' vectors have a norm of about 1.
        inverse_diagonal = 1 / (vector_ridges[row] + entry_count / width)
        for j in range(width):
            x[j] = vectors[row, j]
            ridges[j] = vector_ridges[row]
            preconditioner[j] = inverse_diagonal
        x[-1] = biases[row]
        ridges[-1] = bias_ridge
        # A preconditioner of 0 keeps the bias fixed, unless `biased`.
        preconditioner[-1] = biased / (bias_ridge + entry_count)

        regression = matrix, row, column_vectors, column_biases, ridges
        _compute_gradient(gradient, x, np.float32(1), *regression)
        previous_rho = np.float32(np.inf)
        for _ in range(steps):
            rho = np.float32(0)  # the gradient's squared norm, under the preconditioner
            for j in range(width + 1):
                rho += preconditioner[j] * gradient[j] * gradient[j]
            if rho < TOLERANCE:
                break
            for j in range(width + 1):
                direction[j] = rho / previous_rho * direction[j] - preconditioner[j] * gradient[j]
            _compute_gradient(hessian_product, direction, np.float32(0), *regression)
            step_size = rho / dot(direction, hessian_product)
            previous_rho = rho
            axpy(step_size, direction, x)
            axpy(step_size, hessian_product, gradient)

        for j in range(width):
            vectors[row, j] = x[j]
        biases[row] = x[-1]
