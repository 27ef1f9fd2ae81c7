import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recarena_adapters.native.rbm.levels import MAX_LEVELS, Levels

STARS = Levels.from_ratings(np.repeat([0.5, 2, 3.5, 4, 5], [1, 4, 20, 40, 35]))


def test_discrete_scale_is_preserved():
    np.testing.assert_array_equal(STARS.values, [0.5, 2, 3.5, 4, 5])
    np.testing.assert_allclose(STARS.frequencies, [0.01, 0.04, 0.2, 0.4, 0.35])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-10_000, 10_000), min_size=1), st.integers(0, 500))
def test_bins_summarise_sorted_ratings(hundredths, zero_count):
    ratings = np.sort(np.array(hundredths + [0] * zero_count, np.float32) / 100)
    levels = Levels.from_ratings(ratings)
    assert len(levels.values) <= MAX_LEVELS
    assert (np.diff(levels.values[levels.codes]) >= 0).all()
    assert levels.frequencies @ levels.values == pytest.approx(ratings.mean(dtype=float), abs=1e-6)


@pytest.mark.parametrize(("degree", "width"), [(2, 3), (4, 5), (9, 5)])
def test_polynomial_basis_is_orthonormal_over_ratings(degree, width):
    basis = STARS.build_polynomial_basis(degree)[STARS.codes]
    np.testing.assert_allclose(basis.T @ basis / len(basis), np.eye(width), atol=1e-9)
    assert np.ptp(basis[:, 0]) < 1e-9


def test_offsets_move_mean_by_shifts():
    shifts = np.array([-2, -0.3, 0, 0.1, 0.6])
    odds = STARS.frequencies * np.exp(np.outer(STARS.solve_offsets(shifts), STARS.standardised))
    actual_shifts = odds @ STARS.values / odds.sum(axis=1) - STARS.frequencies @ STARS.values
    np.testing.assert_allclose(actual_shifts, shifts, atol=2e-3)
