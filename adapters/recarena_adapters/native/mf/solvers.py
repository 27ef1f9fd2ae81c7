"""The objective that the matrix-factorisation models share, and its two solvers.

Over the observed entries of a matrix, each with a value x and a weight w, they minimise

    sum w (x - b_r - b_c - p_r . q_c)^2 + sum (regularization n + ridge) |v|^2 + DAMPING b^2

The second sum is over every row and column: its vector v, its bias b and its n ratings. For an
attribute, which has none, n is the total weight of its entries.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from recarena_adapters import FactorAdapter, Size
from recarena_adapters._numerics.biases import DAMPING
from recarena_adapters.base import ModelError
from recarena_adapters.native.mf.rating_matrix import RatingCSR

EPSILON = 1e-6
INIT_STD = 0.01  # of the vectors' initial values
BIAS_RATE = 0.5  # relative to the vectors' learning rate
CONSTRAINT_RATE = 5.0  # also relative; high, as a user with n ratings contributes gradient / n
CONSTRAINT_PENALTY = 0.1  # relative to the penalty on the item's own vector
CG_STEPS = 3
DIVERGENCE_LIMIT = 1e3  # a converged fit has entries of about 1
CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class Penalty:
    regularization: float
    ridge: float
    biased: bool

    def compute_ridges(
        self, matrix: RatingCSR, rating_counts: np.ndarray, attribute_counts: np.ndarray
    ) -> np.ndarray:
        """Compute the coefficient of |v|^2 for rows or columns with these counts."""
        weights = np.where(rating_counts, rating_counts, matrix.attribute_weight * attribute_counts)
        return (self.regularization * weights + self.ridge).astype(np.float32)


@dataclass(frozen=True)
class Solution:
    """The parameters that a solver updates in place, each as a pair: rows, then columns."""

    vectors: tuple[np.ndarray, np.ndarray]
    biases: tuple[np.ndarray, ...]

    @classmethod
    def from_random(cls, matrix: RatingCSR, factors: int, rng: np.random.Generator) -> Self:
        row_vectors, column_vectors = (_init_vectors(count, factors, rng) for count in matrix.shape)
        return cls(
            (row_vectors, column_vectors),
            tuple(np.zeros(count, np.float32) for count in matrix.shape),
        )


def _init_vectors(count: int, factors: int, rng: np.random.Generator) -> np.ndarray:
    """Initialise vectors, aligned to a cache line: unaligned ones are up to a fifth slower."""
    buffer = np.empty(count * factors + CACHE_LINE_BYTES, np.float32)
    vectors = buffer[-buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize :][: count * factors]
    rng.standard_normal(dtype=np.float32, out=vectors)
    vectors *= INIT_STD
    return vectors.reshape(count, factors)


def fit_sgd(
    matrix: RatingCSR,
    solution: Solution,
    penalty: Penalty,
    epochs: int,
    learning_rate: float,
    rng: np.random.Generator,
    *,
    logistic: bool = False,
    constraints: np.ndarray | None = None,
) -> None:
    """Run stochastic gradient descent, with a learning rate that decays linearly to 0."""
    from recarena_adapters.native.mf.sgd_kernel import ParamGroup, run_sgd_epoch

    def build_group(values: np.ndarray, rate: float, penalties: np.ndarray) -> ParamGroup:
        return ParamGroup(values, np.float32(rate), (1 / (1 + rate * penalties)).astype(np.float32))

    # Each id's penalty is spread over the entries that update it.
    counts = matrix.count_entries()
    vector_decays = [
        penalty.compute_ridges(matrix, rating_counts, attribute_counts)
        / (rating_counts + attribute_counts).clip(1)
        for rating_counts, attribute_counts in counts
    ]
    bias_decays = [DAMPING / rating_counts.clip(1) for rating_counts, _ in counts]
    for rate in np.linspace(learning_rate, 0, epochs, endpoint=False):
        bias_rate = BIAS_RATE * rate if penalty.biased else 0
        row_vectors, column_vectors = (
            build_group(solution.vectors[axis], rate, vector_decays[axis]) for axis in (0, 1)
        )
        row_biases, column_biases = (
            build_group(solution.biases[axis], bias_rate, bias_decays[axis]) for axis in (0, 1)
        )
        constraint_group = None
        if constraints is not None:
            constraint_group = build_group(
                constraints, CONSTRAINT_RATE * rate, CONSTRAINT_PENALTY * vector_decays[1]
            )
        run_sgd_epoch(
            matrix,
            rng.permutation(matrix.shape[0]),
            row_vectors,
            column_vectors,
            row_biases,
            column_biases,
            constraint_group,
            logistic,
        )
    if not all(
        -DIVERGENCE_LIMIT < vectors.min() <= vectors.max() < DIVERGENCE_LIMIT
        for vectors in solution.vectors
    ):
        raise ModelError("diverged: its factors grew without bound; try a lower learning rate")


def fit_als(
    matrix: RatingCSR,
    solution: Solution,
    penalty: Penalty,
    epochs: int,
    steps: int = CG_STEPS,
    on_epoch: Callable[[], None] = lambda: None,
) -> None:
    """Run alternating least squares: each epoch solves for every row, then for every column."""
    from recarena_adapters.native.mf.als_kernel import solve_rows

    matrices = matrix, matrix.transpose()
    ridges = [penalty.compute_ridges(matrix, *counts) for counts in matrix.count_entries()]
    for _ in range(epochs):
        for axis in (0, 1):
            fixed = solution.vectors[1 - axis], solution.biases[1 - axis]
            updated = solution.vectors[axis], solution.biases[axis]
            solve_rows(
                matrices[axis], *fixed, *updated, ridges[axis], DAMPING, penalty.biased, steps
            )
        on_epoch()


class Factorisation(FactorAdapter):
    """The base of the models that use these solvers."""

    learns_from = "ratings"

    factors: int

    def memory_needed(self, size: Size) -> int:
        return 2 * 4 * (size.users + size.items) * self.factors
