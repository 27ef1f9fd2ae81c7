import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recarena_adapters import Pairs, Size
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters.conformance.fitted import FittedCase
from recarena_adapters.conformance.synthetic import FIRST_TIME, MEDIUM, SMALL, SyntheticData
from recarena_adapters.native.bayes_fm.model import BayesFM
from recarena_adapters.native.bayes_fm.periods import DAY, PeriodIndex, group_by_period

pytestmark = pytest.mark.slow  # its kernels take 12 seconds to compile


def fit_model(data, **params):
    return FittedCase(BayesFM(**{"factors": 4, "samples": 45} | params), data)


def compute_rmse(data, mask, **params):
    return np.sqrt(
        np.mean((fit_model(data, **params).predict_masked(mask) - data.ratings[mask]) ** 2)
    )


@pytest.fixture(scope="module")
def daily_bias_data():
    """Data in which each user rates on three days, with a different bias on each."""
    data = SyntheticData.generate(MEDIUM)
    rng = np.random.default_rng(0)
    days = rng.integers(3, size=MEDIUM)
    daily_biases = np.take_along_axis(rng.normal(0, 0.15, (MEDIUM[0], 3)), days, axis=1)
    return replace(
        data, utilities=(data.utilities + daily_biases).clip(0, 1), times=FIRST_TIME + days * DAY
    )


def test_time_biases_reduce_error(daily_bias_data):
    data = daily_bias_data
    assert compute_rmse(data, ~data.seen) < 0.8 * compute_rmse(data, ~data.seen, time=False)


@pytest.mark.parametrize("time", [None, 0, FIRST_TIME + 400 * DAY])
def test_prediction_at_unseen_time_equals_score(daily_bias_data, time):
    fitted = fit_model(daily_bias_data)
    pairs = fitted.sample_pairs()
    times = None if time is None else np.full(len(pairs), time, float)
    np.testing.assert_allclose(
        fitted.adapter.predict(replace(pairs, times=times)),
        fitted.score_in_adapter_ids()[pairs.users, pairs.items],
        atol=1e-4,
    )


def test_group_by_period_omits_redundant_periods():
    users, items = np.divmod(np.arange(200), 20)
    assert group_by_period(Pairs(users, items, np.zeros(200))) == []
    groupings = group_by_period(Pairs(users, items, items % 2 * float(DAY)))
    assert [(index.by, index.length) for index, _ in groupings] == [
        ("users", DAY),
        ("everyone", DAY),
    ]


EVENTS = st.lists(st.tuples(st.integers(0, 3), st.integers(-200, 200)), min_size=1, max_size=20)


@given(EVENTS, EVENTS)
def test_period_index_finds_group_of_each_pair(train_events, query_events):
    def build_pairs(events):
        users, times = np.array(events).T
        return Pairs(users, users, times.astype(float))

    index, groups = PeriodIndex.from_pairs(build_pairs(train_events), "users", 60)
    values = {(u, t // 60): group + 1 for (u, t), group in zip(train_events, groups, strict=True)}
    assert sorted(values.values()) == list(range(1, len(index.keys) + 1))
    actual = index.look_up_values(np.arange(len(index.keys)) + 1, build_pairs(query_events))
    assert actual.tolist() == [values.get((u, t // 60), 0) for u, t in query_events]


def test_implicit_sets_reduce_error_for_users_without_ratings():
    data = SyntheticData.generate(MEDIUM)
    rng = np.random.default_rng(1)
    same_group = data.user_groups[:, None] == data.item_groups
    seen = data.seen & (same_group | (rng.random(MEDIUM) < 0.3))
    is_unrated = np.indices(MEDIUM)[0] % 5 == 0
    random_groups = rng.permutation(data.user_groups)
    data = replace(data, seen=seen, unrated=is_unrated, user_groups=random_groups)
    mask = is_unrated & ~seen
    assert compute_rmse(data, mask) < 0.8 * compute_rmse(data, mask, implicit=False)


@pytest.mark.parametrize("implicit", [True, False])
@pytest.mark.parametrize("axis", [0, 1], ids=["users", "items"])
def test_attributes_reduce_error_for_cold_ids(axis, implicit):
    data = SyntheticData.generate(MEDIUM)
    cold_mask = np.indices(MEDIUM)[axis] % 5 == 0
    data = replace(data, seen=data.seen & ~cold_mask)
    assert compute_rmse(data, cold_mask, implicit=implicit) < 0.65 * data.ratings[cold_mask].std()


def test_predictions_follow_rating_scale():
    data = SyntheticData.generate(SMALL)
    stars = fit_model(data).predict_masked(~data.seen)
    points = fit_model(replace(data, scale=(-64, 64), step=32)).predict_masked(~data.seen)
    np.testing.assert_allclose(points / 32 + 3, stars, atol=0.01)


def test_constant_ratings_are_predicted_exactly():
    data = replace(SyntheticData.generate(SMALL), scale=(3, 3))
    np.testing.assert_array_equal(fit_model(data).predict_masked(~data.seen), 3)


@pytest.mark.parametrize("row_count", [1, 2, 30])
def test_default_predictions_stay_on_scale_with_few_rows(row_count):
    data = SyntheticData.generate(SMALL)
    first_rows = data.seen & (data.seen.cumsum().reshape(SMALL) <= row_count)
    predictions = FittedCase(BayesFM(), replace(data, seen=first_rows)).predict_masked(~first_rows)
    assert 0 < np.nanmin(predictions) <= np.nanmax(predictions) < 6


def test_memory_estimate_holds_with_many_samples():
    train_data = SyntheticData.generate(MEDIUM).train_data()
    model = BayesFM(factors=8, samples=400)
    model.warm_up()
    scorer = Scorer(model, train_data)
    tracemalloc.start()
    scorer.fit()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < model.memory_needed(Size(*MEDIUM, len(train_data.users))) < 4 * peak
