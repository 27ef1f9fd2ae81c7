"""Proposing trials by Bayesian optimisation, for budgets of tens of trials.

A Gaussian process models the trials so far. Ten trials cannot determine its length scales, so
expected improvement is averaged over draws from their prior, each weighted by its likelihood.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, softmax

from recarena.tuning.space import Params, SearchSpace

CANDIDATE_COUNT = 160
KERNEL_COUNT = 16  # draws from the prior of the length scales and the noise
MAX_MODELLED_TRIALS = 30  # half are the best trials, and the rest are the latest
STEP_SIZES = (0.08, 0.16, 0.3)  # standard deviations of a candidate's offset from a good trial
MAX_EXTRAPOLATION = 0.25  # a candidate's distance past the best trial, outside the declared range
LENGTH_SCALE = 0.8  # the prior's median
NOISE_SD = 0.15  # the prior's median
CHOICE_DISTANCE = 0.6  # between any two values of a categorical parameter


def sample_latin_hypercube(
    space: SearchSpace, count: int, rng: np.random.Generator
) -> list[Params]:
    """Sample `count` points, with one in each of `count` equal strata of each parameter's range."""
    strata = rng.permuted(np.tile(np.arange(count), (len(space.axes), 1)), axis=1).T
    return [*map(space.decode, (strata + rng.uniform(0.25, 0.75, strata.shape)) / count)]


def propose_params(
    space: SearchSpace,
    trial_params: list[Params],
    objective_values: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[Params]:
    """Yield candidates in decreasing order of expected improvement.

    `objective_values` has one value for each of `trial_params`: higher is better, NaN is a failure.
    """
    order = np.argsort(-objective_values, kind="stable")
    best_then_latest = [*order[: MAX_MODELLED_TRIALS // 2], *reversed(range(len(order)))]
    modelled = list(dict.fromkeys(best_then_latest))[:MAX_MODELLED_TRIALS]
    points = np.array([space.encode(trial_params[index]) for index in modelled])
    candidates = space.snap_to_grid(_sample_candidates(space, points, rng))
    values = _normalize_values(objective_values[modelled])
    improvements = _compute_expected_improvement(points, values, candidates, space.is_choice, rng)
    ranking = np.argsort(-improvements.round(9), kind="stable")
    return (space.decode(candidates[index]) for index in ranking)


def _sample_candidates(
    space: SearchSpace, ranked_points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw points near the best trials, and a few anywhere in the declared ranges."""
    best = ranked_points[0]
    shape = (CANDIDATE_COUNT, ranked_points.shape[1])
    centre_ranks = (rng.geometric(0.7, CANDIDATE_COUNT) - 1).clip(max=len(ranked_points) - 1)
    centres = ranked_points[centre_ranks]
    points = centres + rng.normal(size=shape) * rng.choice(STEP_SIZES, (CANDIDATE_COUNT, 1))
    is_uniform = rng.random((CANDIDATE_COUNT, 1)) < 0.15
    is_uniform = is_uniform | (space.is_choice & (rng.random(shape) < 0.2))
    points = np.where(is_uniform, rng.random(shape), points)
    lower_bounds = np.minimum(best - MAX_EXTRAPOLATION, 0)
    upper_bounds = np.maximum(best + MAX_EXTRAPOLATION, 1)
    return points.clip(lower_bounds, upper_bounds)


def _normalize_values(objective_values: np.ndarray) -> np.ndarray:
    """Standardise the log regret, so that a few poor trials do not dominate the variance."""
    regrets = np.nanmax(objective_values, initial=-np.inf) - objective_values
    positive_regrets = regrets[regrets > 0]
    median_regret = np.median(positive_regrets) if len(positive_regrets) else 1
    values = -np.log1p(np.nan_to_num(regrets / median_regret, nan=10).clip(max=10))
    return (values - values.mean()) / (values.std() or 1)


def _compute_expected_improvement(
    points: np.ndarray,
    values: np.ndarray,
    candidates: np.ndarray,
    is_choice: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fit `KERNEL_COUNT` Gaussian processes to `values` at `points`, and score `candidates`.

    The result is the mean expected improvement, weighted by each process's marginal likelihood.
    """
    length_scales = LENGTH_SCALE * rng.lognormal(0, 0.7, (KERNEL_COUNT, len(is_choice)))
    noise_sds = NOISE_SD * rng.lognormal(0, 0.7, (KERNEL_COUNT, 1, 1))
    noise_covariance = noise_sds**2 * np.eye(len(points))

    def compute_matern(targets: np.ndarray) -> np.ndarray:
        offsets = points[:, None] - targets
        squares = np.where(is_choice, CHOICE_DISTANCE * (offsets != 0), offsets) ** 2
        r = np.sqrt(np.tensordot(5 / length_scales**2, squares, (1, 2)))
        return (1 + r + r * r / 3) * np.exp(-r)

    # Use the worst value as the prior mean, because most of a search space scores poorly.
    values = values - values.min()
    covariance = compute_matern(points)
    cholesky = np.linalg.cholesky(covariance + noise_covariance)
    inverse_cholesky = np.linalg.inv(cholesky)
    residuals = inverse_cholesky @ values
    cross_covariance = inverse_cholesky @ compute_matern(candidates)  # whitened, like `residuals`
    amplitude = np.maximum((residuals**2).mean(axis=1), 1e-9)
    log_determinant = np.log(np.diagonal(cholesky, axis1=1, axis2=2)).sum(axis=1)
    weights = softmax(-log_determinant - len(points) / 2 * np.log(amplitude))
    trial_means = np.einsum("ki,kij->kj", residuals, inverse_cholesky @ covariance)
    best = trial_means.max(axis=1, keepdims=True)
    improvement = np.einsum("ki,kij->kj", residuals, cross_covariance) - best
    posterior_sd = np.sqrt(amplitude[:, None] * (1 - (cross_covariance**2).sum(axis=1)).clip(1e-12))
    z = improvement / posterior_sd
    expected = improvement * ndtr(z) + posterior_sd * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return weights @ expected
