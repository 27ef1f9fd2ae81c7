from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from recarena.evaluation import bootstrap
from recarena.evaluation.bootstrap import (
    Estimate,
    RatioStats,
    ResamplingUnits,
    adjust_holm,
    compute_differences,
    compute_margin,
)


def build_estimates(series, seed=0):
    resampled, size = bootstrap.resample(series, seed)
    values = [
        np.mean([s.transform(s.totals.sum() / s.weights.sum()) for s in folds]) for folds in series
    ]
    return [Estimate(np.array([v]), r, size) for v, r in zip(values, resampled, strict=True)]


def make_user_stats(values):
    return RatioStats(ResamplingUnits(np.arange(len(values))), values, np.ones(len(values)))


def simulate_estimates(rng, is_rmse, advantage=0.0, model_count=30, user_count=250, fold_count=3):
    """Simulate models that are equal, except that the first is better by `advantage`.

    Users differ in difficulty, and a user's affinity for a model is the same in every fold.
    """
    difficulty = rng.gamma(6, 1 / 6, user_count)
    affinity = rng.gamma(12, 1 / 12, (model_count, user_count))
    activity = rng.gamma(2, 2, user_count)
    transform = np.sqrt if is_rmse else np.asarray
    series = [[] for _ in range(model_count)]
    for _ in range(fold_count):
        row_counts = rng.poisson(activity)
        present = np.flatnonzero(row_counts)
        units = ResamplingUnits(present)
        weights = (row_counts[present] if is_rmse else np.ones(len(present))).astype(float)
        for model in range(model_count):
            means = (difficulty * affinity[model])[present] * rng.gamma(8, 1 / 8, len(present))
            totals = weights * (means + advantage * (model == 0))
            series[model].append(RatioStats(units, totals, weights, transform))
    return build_estimates(series, int(rng.integers(1 << 30)))


def find_significant_pairs(estimates):
    return adjust_holm(compute_differences(list(combinations(estimates, 2))).p_values) < 0.05


@pytest.mark.parametrize("is_rmse", [False, True], ids=["mean of users", "pooled RMSE"])
@pytest.mark.slow
def test_equal_models_keep_nominal_error_rates(is_rmse):
    rng = np.random.default_rng(0)
    simulations = [simulate_estimates(rng, is_rmse) for _ in range(150)]
    assert np.mean([find_significant_pairs(estimates).any() for estimates in simulations]) <= 0.06
    is_covered = [
        abs(estimate.value - 1) <= compute_margin(estimate)
        for estimates in simulations
        for estimate in estimates[:10]
    ]
    assert 0.92 <= np.mean(is_covered) <= 0.97


def test_real_difference_among_30_models_is_significant():
    is_significant = find_significant_pairs(
        simulate_estimates(np.random.default_rng(1), is_rmse=False, advantage=0.25)
    )
    assert is_significant[:29].all()
    assert not is_significant[29:].any()


def test_single_fold_matches_paired_t_test():
    rng = np.random.default_rng(2)
    first = rng.random(400)
    second = first + rng.normal(0.01, 0.1, 400)
    pair = build_estimates([[make_user_stats(values)] for values in (first, second)])
    actual = compute_differences([pair])
    expected = stats.ttest_rel(first, second)
    assert actual.margins[0] == pytest.approx(np.ptp(expected.confidence_interval()) / 2, rel=0.06)
    assert np.log(actual.p_values[0]) == pytest.approx(np.log(expected.pvalue), rel=0.15)


def test_repeated_fold_does_not_narrow_interval():
    sums = make_user_stats(np.random.default_rng(3).random(200))
    (once,), (five_times,) = build_estimates([[sums]]), build_estimates([[sums] * 5])
    assert compute_margin(five_times) == pytest.approx(compute_margin(once))


def test_item_resampling_includes_item_variance():
    users, items = np.divmod(np.arange(200 * 20), 20)
    quality = np.random.default_rng(4).normal(0, 1, 20)
    (estimate,) = build_estimates(
        [[RatioStats(ResamplingUnits(users, items), quality[items], np.ones(len(items)))]]
    )
    assert compute_margin(estimate) == pytest.approx(
        stats.t.ppf(0.975, 19) * quality.std() / 20**0.5, rel=0.1
    )


def test_seed_variance_matches_one_sample_t_test():
    resampled = np.random.default_rng(5).normal(0, 1e-4, bootstrap.RESAMPLES)
    by_seed = np.array([0.50, 0.56, 0.53])
    noisy = Estimate(by_seed, resampled, 1000)
    rival = Estimate(np.full(3, 0.51), resampled, 1000)
    expected = stats.ttest_1samp(by_seed, 0.51)
    assert compute_margin(noisy) == pytest.approx(
        np.ptp(expected.confidence_interval()) / 2, rel=0.01
    )
    assert compute_differences([(noisy, rival)]).p_values[0] == pytest.approx(
        expected.pvalue, rel=0.01
    )


def test_identical_models_have_p_value_one():
    pair = build_estimates([[make_user_stats(np.zeros(3))] for _ in range(2)])
    assert compute_differences([pair]).p_values.tolist() == [1]


def test_p_value_is_bounded_by_sign_test():
    pair = build_estimates([[make_user_stats(np.full(3, value))] for value in (0, 1)])
    assert compute_differences([pair]).p_values.tolist() == [0.25]


def test_holm_matches_known_values():
    adjusted = adjust_holm(np.array([0.01, 0.04, 0.03, 0.005, 0.6]))
    np.testing.assert_allclose(adjusted, [0.04, 0.09, 0.09, 0.025, 0.6])


def test_resamples_are_independent_of_batch_size(monkeypatch):
    rng = np.random.default_rng(0)
    units = ResamplingUnits(np.sort(rng.integers(40, size=300)), rng.integers(25, size=300))
    series = [[RatioStats(units, rng.random(300), np.ones(300))]]
    expected, _ = bootstrap.resample(series, seed=0)
    monkeypatch.setattr(bootstrap, "CELLS_PER_BATCH", 280)
    monkeypatch.setattr(bootstrap, "CELLS_IN_CACHE", 100)
    np.testing.assert_allclose(bootstrap.resample(series, seed=0)[0], expected, rtol=1e-5)
