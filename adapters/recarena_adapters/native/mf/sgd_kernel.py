"""An epoch of stochastic gradient descent on a sparse matrix, row by row.

A row's vector stays in the L1 cache while its entries are visited. Only the order of the rows is
random, so the entries need no shuffled copy.
"""

from typing import NamedTuple

import numpy as np

from recarena_adapters._numerics.primitives import axpy, dot, inlined, kernel, prefetch
from recarena_adapters.native.mf.rating_matrix import RatingCSR

BATCH_SIZE = 8  # errors computed before any update, so that the CPU overlaps their dot products
MAX_ERROR = np.float32(10)  # in standard deviations: one outlier must not make the fit diverge
ONE = np.float32(1)


class ParamGroup(NamedTuple):
    """Parameters with their learning rate, and each id's weight decay as a multiplier.

    Shrinking by 1 / (1 + rate * penalty) is the L2 penalty's proximal step, which cannot overshoot.
    """

    values: np.ndarray
    rate: np.float32
    shrinkage: np.ndarray


@inlined
def _compute_error(score: np.float32, value: np.float32, logistic: bool) -> np.float32:
    """Compute minus the derivative of half the squared error with respect to the score."""
    if logistic:
        fitted = np.float32(2) - np.float32(4) / (ONE + np.exp(score))
        return (value - fitted) * (ONE - fitted * fitted / np.float32(4))
    return min(max(value - score, -MAX_ERROR), MAX_ERROR)


@kernel
def run_sgd_epoch(
    matrix: RatingCSR,
    order: np.ndarray,
    rows: ParamGroup,
    columns: ParamGroup,
    row_biases: ParamGroup,
    column_biases: ParamGroup,
    constraints: ParamGroup | None,
    logistic: bool,
) -> None:
    """Update the parameters once for each entry, visiting the rows in `order`.

    With `constraints` (constrained PMF), a row's vector is shifted by their mean over its columns.
    p, q and w are the vectors of a row, a column and a column's constraint.
    """
    width = rows.values.shape[1]
    errors = np.empty(BATCH_SIZE, np.float32)
    shift = np.empty(width, np.float32)
    shift_gradient = np.empty(width, np.float32)
    for row in order:
        entries = slice(matrix.starts[row], matrix.starts[row + 1])
        indices = matrix.columns[entries]
        values = matrix.values[entries]
        rating_column_count = matrix.n_items if row < matrix.n_users else 0
        p = rows.values[row]
        shrink_p = rows.shrinkage[row]
        bias = row_biases.values[row]
        inverse_count = ONE / np.float32(len(indices))
        if constraints is not None:
            shift[:] = shift_gradient[:] = 0
            for column in indices:
                axpy(inverse_count, constraints.values[column], shift)

        for batch_start in range(0, len(indices), BATCH_SIZE):
            batch_length = min(BATCH_SIZE, len(indices) - batch_start)
            for index in range(batch_length):
                entry = np.uint64(batch_start + index)  # unsigned: no check for a negative index
                column = np.uint32(indices[entry])
                score = dot(p, columns.values[column])
                if constraints is not None:
                    score += dot(shift, columns.values[column])
                if column < rating_column_count:
                    score += bias + column_biases.values[column]
                    errors[index] = _compute_error(score, values[entry], logistic)
                else:
                    errors[index] = matrix.attribute_weight * (values[entry] - score)

            for index in range(batch_length):
                column = np.uint32(indices[np.uint64(batch_start + index)])
                error = errors[index]
                prefetch_index = np.uint64(min(batch_start + index + BATCH_SIZE, len(indices) - 1))
                prefetch(columns.values, indices[prefetch_index])
                if column < rating_column_count:
                    bias = row_biases.shrinkage[row] * (bias + row_biases.rate * error)
                    column_biases.values[column] = column_biases.shrinkage[column] * (
                        column_biases.values[column] + column_biases.rate * error
                    )
                q = columns.values[column]
                shrink_q = columns.shrinkage[column]
                for j in range(width):
                    p_j, q_j = p[j], q[j]
                    p[j] = shrink_p * (p_j + rows.rate * error * q_j)
                    if constraints is not None:
                        shift_gradient[j] += error * q_j
                        p_j += shift[j]
                    q[j] = shrink_q * (q_j + columns.rate * error * p_j)

        row_biases.values[row] = bias
        if constraints is not None:
            for column in indices:
                w = constraints.values[column]
                shrink_w = constraints.shrinkage[column]
                for j in range(width):
                    w[j] = shrink_w * (w[j] + constraints.rate * inverse_count * shift_gradient[j])
