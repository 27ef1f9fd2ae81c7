"""Half an iALS epoch, in a basis that diagonalises the Gram matrix shared by all rows.

A conjugate-gradient step then visits only the row's own entries. The diagonal is also a good
preconditioner: two steps achieve as much as three without preconditioning.
"""

import numpy as np

from recarena_adapters._numerics.primitives import axpy, dot, inlined, kernel, prefetch

CG_STEPS = 2
PREFETCH_COUNT = 8
TOLERANCE = 1e-20


@inlined
def _accumulate_loss(
    x: np.ndarray,
    target: np.float32,
    columns: np.ndarray,
    weights: np.ndarray,
    column_vectors: np.ndarray,
    out: np.ndarray,
    add_gradient: bool,
) -> np.float32:
    """Return the sum of weight (q . x - target)^2 over a row's entries, with q a column's vector.

    If `add_gradient`, also add half of its gradient to `out`.
    """
    total = np.float32(0)
    unrolled_count = len(columns) - len(columns) % 4
    # Unrolled by four: p to s are the vectors, a to d the errors, and e to h the weighted errors.
    for n in range(0, unrolled_count, 4):
        p, q = column_vectors[columns[n]], column_vectors[columns[n + 1]]
        r, s = column_vectors[columns[n + 2]], column_vectors[columns[n + 3]]
        a = b = c = d = -target
        for j in range(len(x)):
            a += p[j] * x[j]
            b += q[j] * x[j]
            c += r[j] * x[j]
            d += s[j] * x[j]
        e, f, g, h = a * weights[n], b * weights[n + 1], c * weights[n + 2], d * weights[n + 3]
        total += a * e + b * f + c * g + d * h
        if add_gradient:
            for j in range(len(x)):
                out[j] += e * p[j] + f * q[j] + g * r[j] + h * s[j]
    for n in range(unrolled_count, len(columns)):
        a = dot(x, column_vectors[columns[n]]) - target
        total += weights[n] * a * a
        if add_gradient:
            axpy(weights[n] * a, column_vectors[columns[n]], out)
    return total


@kernel
def update_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    column_vectors: np.ndarray,
    eigenvalues: np.ndarray,
    scales: np.ndarray,
    ridges: np.ndarray,
    mean_squares: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """Take conjugate-gradient steps on each row's vector x, in place.

    The loss is the sum of weight (q . x - 1)^2, plus x' diag(scale eigenvalues + ridge) x.
    `mean_squares` is the mean of q^2 over all entries; the preconditioner uses it for every row.
    """
    buffers = np.empty((5, vectors.shape[1]), np.float32)
    zero = np.float32(0)
    one = np.float32(1)
    diagonal = buffers[0]
    preconditioner = buffers[1]
    gradient = buffers[2]
    direction = buffers[3]
    hessian_product = buffers[4]
    for row in range(len(vectors)):
        start = starts[row]
        stop = starts[row + 1]
        x = vectors[row]
        row_columns = columns[start:stop]
        row_weights = weights[start:stop]
        for entry in range(stop, min(stop + PREFETCH_COUNT, len(columns))):
            prefetch(column_vectors, columns[entry])
        total_weight = row_weights.sum()
        for j in range(len(x)):
            diagonal[j] = scales[row] * eigenvalues[j] + ridges[row]
            preconditioner[j] = one / (diagonal[j] + total_weight * mean_squares[j])
            gradient[j] = diagonal[j] * x[j]
            direction[j] = zero
        _accumulate_loss(x, one, row_columns, row_weights, column_vectors, gradient, True)
        previous_rho = one
        for step in range(CG_STEPS):
            rho = zero  # the gradient's squared norm, under the preconditioner
            curvature = zero
            for j in range(len(x)):
                rho += preconditioner[j] * gradient[j] * gradient[j]
            if rho < TOLERANCE:
                break
            for j in range(len(x)):
                direction[j] = rho / previous_rho * direction[j] - preconditioner[j] * gradient[j]
                hessian_product[j] = diagonal[j] * direction[j]
                curvature += hessian_product[j] * direction[j]
            curvature += _accumulate_loss(
                direction,
                zero,
                row_columns,
                row_weights,
                column_vectors,
                hessian_product,
                step < CG_STEPS - 1,
            )
            axpy(rho / curvature, direction, x)
            axpy(rho / curvature, hessian_product, gradient)
            previous_rho = rho
