"""The shared objective and its solvers, against the formula written out on dense matrices."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from recarena_adapters._numerics.biases import DAMPING
from recarena_adapters.arrays import find_row_starts
from recarena_adapters.native.mf.rating_matrix import RatingCSR
from recarena_adapters.native.mf.solvers import (
    BIAS_RATE,
    CONSTRAINT_PENALTY,
    CONSTRAINT_RATE,
    Penalty,
    Solution,
    fit_als,
    fit_sgd,
)

ROWS, COLUMNS, FACTORS = 9, 21, 3
PENALTY = Penalty(0.1, 0.7, biased=True)


@dataclass(frozen=True)
class Problem:
    seed: int = 0
    attribute_count: int = 0  # the number of rows, and of columns, that are attributes
    penalty: Penalty = PENALTY
    logistic: bool = False
    attribute_weight = 0.4

    def build_dense(self):
        """Return the values, a mask of the observed entries, and a mask of the ratings."""
        rng = np.random.default_rng(self.seed)
        values = rng.normal(size=(ROWS, COLUMNS))
        observed = rng.random((ROWS, COLUMNS)) < 0.6
        observed[0] = observed[:, 0] = True
        users, items = (np.arange(n) < n - self.attribute_count for n in (ROWS, COLUMNS))
        observed &= users[:, None] | items
        return values, observed, observed & users[:, None] & items

    def build_matrix(self):
        values, observed, _ = self.build_dense()
        rows, columns = np.nonzero(observed)
        return RatingCSR(
            find_row_starts(rows, ROWS),
            columns.astype(np.int32),
            values[observed].astype(np.float32),
            (ROWS, COLUMNS),
            ROWS - self.attribute_count,
            COLUMNS - self.attribute_count,
            np.float32(self.attribute_weight),
        )

    def init_params(self):
        """Return p, q, the row biases, the column biases and the constraints."""
        rng = np.random.default_rng([self.seed, 1])
        shapes = (ROWS, FACTORS), (COLUMNS, FACTORS), ROWS, COLUMNS, (COLUMNS, FACTORS)
        p, q, b, c, w = (rng.standard_normal(shape, np.float32) / 2 for shape in shapes)
        for biases in (b, c):
            biases[len(biases) - self.attribute_count if self.penalty.biased else 0 :] = 0
        return [p, q, b, c, w]

    def compute_loss(self, *params):
        p, q, b, c, *constraints = (array.astype(float) for array in params)
        values, observed, rated = self.build_dense()
        weights = np.where(rated, 1, self.attribute_weight * observed)
        counts = (np.where(rated.any(axis), rated.sum(axis), weights.sum(axis)) for axis in (1, 0))
        row_ridges, column_ridges = (
            self.penalty.regularization * n + self.penalty.ridge for n in counts
        )
        loss = (
            row_ridges @ (p**2).sum(1) + column_ridges @ (q**2).sum(1) + DAMPING * (b @ b + c @ c)
        )
        for w in constraints:
            loss += CONSTRAINT_PENALTY * column_ridges @ (w**2).sum(1)
            p = p + observed @ w / observed.sum(1, keepdims=True)
        scores = p @ q.T + rated * (b[:, None] + c)
        if self.logistic:
            scores = 4 / (1 + np.exp(-scores)) - 2
        return loss + (weights * (values - scores) ** 2).sum()

    def compute_gradient(self, params, index):
        def compute_flat_loss(flat):
            perturbed = flat.reshape(params[index].shape)
            return self.compute_loss(*params[:index], perturbed, *params[index + 1 :])

        flat = params[index].astype(float).ravel()
        return approx_fprime(flat, compute_flat_loss, 1e-6).reshape(params[index].shape)


def to_solution(params):
    return Solution(tuple(params[:2]), tuple(params[2:4]))


UNBIASED = Problem(penalty=replace(PENALTY, biased=False))


@pytest.mark.parametrize(
    ("problem", "constrained"),
    [
        (Problem(), False),
        (Problem(attribute_count=3), False),
        (UNBIASED, False),
        (UNBIASED, True),
        (replace(UNBIASED, logistic=True), False),
        (replace(UNBIASED, logistic=True), True),
    ],
)
def test_sgd_step_matches_finite_difference_gradient(problem, constrained):
    rate = 2e-4
    rng = np.random.default_rng(0)
    before, after = (problem.init_params()[: 4 + constrained] for _ in range(2))
    link = {"logistic": problem.logistic, "constraints": after[4] if constrained else None}
    fit_sgd(problem.build_matrix(), to_solution(after), problem.penalty, 1, rate, rng, **link)
    rates = [1, 1, BIAS_RATE, BIAS_RATE, CONSTRAINT_RATE]
    for index, (old, new) in enumerate(zip(before, after, strict=True)):
        if old.ndim == 1 and not problem.penalty.biased:
            assert not new.any()
            continue
        expected = problem.compute_gradient(before, index) / 2
        actual = (old - new) / (rate * rates[index])
        np.testing.assert_allclose(actual, expected, atol=0.015 * np.abs(expected).max())


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    attribute_count=st.integers(0, 3),
    penalty=st.builds(Penalty, st.floats(0, 1), st.floats(0, 10), st.booleans()),
    steps=st.integers(1, 8),
)
def test_als_never_increases_loss(seed, attribute_count, penalty, steps):
    problem = Problem(seed, attribute_count, penalty)
    params = problem.init_params()[:4]
    losses = [problem.compute_loss(*params)]
    for _ in range(12):
        fit_als(problem.build_matrix(), to_solution(params), penalty, 1, steps)
        losses.append(problem.compute_loss(*params))
    assert losses[1] < losses[0]
    assert (np.diff(losses) <= 1e-6 * losses[0]).all()


@pytest.mark.parametrize("attribute_count", [0, 3])
def test_als_is_exact_with_one_more_step_than_factors(attribute_count):
    problem = Problem(attribute_count=attribute_count)
    params = problem.init_params()[:4]
    fit_als(problem.build_matrix(), to_solution(params), PENALTY, 1, FACTORS + 1)
    for column_param_index in (1, 3):
        np.testing.assert_allclose(
            problem.compute_gradient(params, column_param_index), 0, atol=2e-3
        )


def test_solvers_reach_same_loss():
    problem = Problem(attribute_count=3)
    sgd_params = problem.init_params()[:4]
    als_params = problem.init_params()[:4]
    fit_sgd(
        problem.build_matrix(),
        to_solution(sgd_params),
        PENALTY,
        1000,
        0.03,
        np.random.default_rng(0),
    )
    fit_als(problem.build_matrix(), to_solution(als_params), PENALTY, 200)
    assert problem.compute_loss(*sgd_params) == pytest.approx(
        problem.compute_loss(*als_params), rel=1e-3
    )
