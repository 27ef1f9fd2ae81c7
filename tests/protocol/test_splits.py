import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recarena.data.dataset import Interactions
from recarena.errors import InputError
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.filters import Filter
from recarena.protocol.folds import build_validation_fold, make_folds
from recarena.protocol.id_encoding import compute_sort_order
from recarena.protocol.splitters import (
    ColdItems,
    ColdUsers,
    Holdout,
    KFold,
    LeaveLast,
    Temporal,
    UserHoldout,
)
from recarena_adapters._runtime.serialization import hash_value
from support import build_folds, decode_pairs, generate_ratings

SPLITS = [
    Holdout(),
    KFold(folds=3),
    UserHoldout(share=0.3),
    LeaveLast(n=2),
    Temporal(),
    Temporal(date="2021-06-01"),
    ColdUsers(),
    ColdItems(),
]
TABLES = {
    kind + "s": pd.DataFrame({kind: [f"{kind[0]}{n}" for n in range(80)], "kind": ["a", "b"] * 40})
    for kind in ("user", "item")
}
FILTERS = st.sampled_from([Filter(), Filter(min_user=3, min_item=2)])


def generate_irregular_ratings(seed):
    """Generate ratings with tied times, repeated pairs, and users with one row."""
    frame = generate_ratings(25, 20, seed=seed)
    repeats = frame.sample(30, random_state=seed).assign(
        rating=2.0, time=frame["time"].to_numpy()[:30]
    )
    single_row_users = frame.head(3).assign(user=["u70", "u71", "u72"])
    frame = pd.concat([frame, repeats, single_row_users], ignore_index=True)
    return frame.assign(time=frame["time"] // 3_000_000 * 3_000_000)


def describe_fold(encoded, fold):
    return [
        (decode_pairs(encoded, rows), rows.ratings.tolist(), rows.times.tolist())
        for rows in (fold.select_train_rows(), fold.test)
    ]


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: type(split).__name__)
@given(seed=st.integers(0, 39), row_filter=FILTERS)
@pytest.mark.slow
def test_split_invariants_hold_for_any_row_order(split, seed, row_filter):
    frame = generate_irregular_ratings(seed)
    encoded, folds = build_folds(frame, split, row_filter, **TABLES)
    shuffled, shuffled_folds = build_folds(
        frame.sample(frac=1, random_state=seed), split, row_filter, **TABLES
    )
    assert encoded.compute_hash() == shuffled.compute_hash()
    for fold, shuffled_fold in zip(folds, shuffled_folds, strict=True):
        train, test = (
            decode_pairs(encoded, fold.select_train_rows()),
            decode_pairs(encoded, fold.test),
        )
        assert len({*train, *test}) == len(train) + len(test)
        dropped_count = sum(step.rows for step in (*encoded.steps, *fold.steps))
        assert len(train) + len(test) + dropped_count == len(frame)
        assert describe_fold(encoded, fold) == describe_fold(shuffled, shuffled_fold)
        assert (
            fold.digest
            == shuffled_fold.digest
            == hash_value([fold.train_data(), fold.pairs, True, None])
        )
        if isinstance(split, Temporal):
            assert fold.select_train_rows().times.max() < fold.test.times.min()
        if isinstance(split, LeaveLast):
            for user in fold.test_users:
                train_times = fold.select_train_rows().times[fold.select_train_rows().users == user]
                assert train_times.max() < fold.test.times[fold.test.users == user].min()
        if isinstance(split, UserHoldout):
            assert set(fold.test.users) <= set(fold.select_train_rows().users)
        if isinstance(split, ColdUsers):
            assert not set(fold.test.users) & set(fold.select_train_rows().users)
        if isinstance(split, ColdItems):
            assert not set(fold.test.items) & set(fold.select_train_rows().items)
            assert set(np.flatnonzero(fold.train_data().catalogue)) == set(fold.test.items)


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: type(split).__name__)
def test_validation_split_mirrors_test_split(split):
    encoded, (fold, *_) = build_folds(generate_ratings(), split, **TABLES)
    validation = build_validation_fold(encoded, fold, ProtocolConfig(split, Filter()))
    inner_pairs = [
        *decode_pairs(encoded, validation.select_train_rows()),
        *decode_pairs(encoded, validation.test),
    ]
    assert sorted(inner_pairs) == sorted(decode_pairs(encoded, fold.select_train_rows()))
    assert validation.digest == hash_value([validation.train_data(), validation.pairs, True, None])
    share = len(fold.test) / len(encoded.rows)
    assert len(validation.test) / len(fold.select_train_rows()) == pytest.approx(share, abs=0.06)
    if isinstance(split, Temporal):
        assert validation.select_train_rows().times.max() < validation.test.times.min()
    if isinstance(split, ColdItems):
        assert not set(validation.test.items) & set(validation.select_train_rows().items)


def list_k_fold_test_pairs(seed):
    encoded, folds = build_folds(generate_ratings(), KFold(), seed=seed)
    return [decode_pairs(encoded, fold.test) for fold in folds]


def test_k_fold_partitions_pairs_equally():
    test_pairs = list_k_fold_test_pairs(seed=0)
    expected = generate_ratings()[["user", "item"]].itertuples(index=False, name=None)
    assert sorted(pair for fold_pairs in test_pairs for pair in fold_pairs) == sorted(expected)
    assert max(map(len, test_pairs)) - min(map(len, test_pairs)) <= 1


def test_k_fold_depends_on_seed():
    pairs, reseeded_pairs = (set(list_k_fold_test_pairs(seed)[0]) for seed in (0, 1))
    assert len(pairs & reseeded_pairs) < 0.3 * len(pairs)


def test_memory_barely_grows_with_fold_count():
    encoded, _ = build_folds(generate_ratings(300, 600), Holdout())

    def measure_memory(fold_count):
        protocol = ProtocolConfig(KFold(folds=fold_count), Filter())
        tracemalloc.start()
        folds = make_folds(encoded, protocol)
        size, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(folds) == fold_count
        return size

    assert measure_memory(20) < 1.5 * measure_memory(2)


@given(st.integers(0, 39), st.integers(1, 4))
@pytest.mark.slow
def test_leave_last_tests_the_rows_from_each_users_nth_latest_time(seed, n):
    frame = generate_irregular_ratings(seed).drop_duplicates(["user", "item"])
    times = frame.groupby("user")["time"]
    cutoff = times.transform(lambda user_times: user_times.nlargest(n).min())
    expected = frame[(frame["time"] >= cutoff) & (cutoff > times.transform("min"))]
    encoded, (fold,) = build_folds(frame, LeaveLast(n=n))
    assert set(decode_pairs(encoded, fold.test)) == set(
        expected[["user", "item"]].itertuples(False)
    )


def test_user_holdout_takes_share_of_each_user():
    encoded, (fold,) = build_folds(generate_ratings(), UserHoldout(share=0.25))
    test_sizes = np.bincount(fold.test.users)
    sizes = np.bincount(encoded.rows.users)
    assert np.abs(test_sizes - 0.25 * sizes).max() <= 0.5


def test_internal_order_does_not_follow_the_ids():
    frame = pd.DataFrame({"user": np.arange(500) % 7, "item": np.arange(500), "rating": 3})
    encoded, _ = build_folds(frame, Holdout())
    assert abs(np.corrcoef(encoded.items.values, np.arange(500))[0, 1]) < 0.15


def test_rows_after_temporal_cutoff_do_not_affect_training():
    frame = generate_ratings()
    split = Temporal(date="2021-06-01")
    row_filter = Filter(min_user=8, min_item=8)
    is_later = frame["time"] >= pd.Timestamp("2021-06-01").timestamp()
    modified_frame = pd.concat([frame[~is_later], frame[is_later].iloc[::2].assign(rating=9.0)])
    encoded, (fold,) = build_folds(frame, split, row_filter)
    modified_encoded, (modified_fold,) = build_folds(modified_frame, split, row_filter)
    assert describe_fold(encoded, fold)[0] == describe_fold(modified_encoded, modified_fold)[0]
    assert fold.train_data().scale == modified_fold.train_data().scale == (1, 5)
    assert np.unique(fold.select_train_rows().users, return_counts=True)[1].min() >= 8
    assert set(fold.test.users) <= set(fold.select_train_rows().users)


def test_k_core_filter_iterates_to_convergence():
    chain = [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y"), ("c", "y"), ("c", "z"), ("d", "z")]
    frame = pd.DataFrame(chain, columns=["user", "item"])
    encoded, _ = build_folds(frame, Holdout(), Filter(min_user=2, min_item=2))
    assert sorted(decode_pairs(encoded, encoded.rows)) == chain[:4]


def merge_first_user_rows(**columns):
    row_count = len(next(iter(columns.values())))
    frame = pd.DataFrame({"user": ["a"] * (row_count - 1) + ["b"], "item": "x", **columns})
    encoded, _ = build_folds(frame, Holdout())
    return encoded.rows.take(encoded.rows.users == encoded.users.text.get_loc("a"))


def test_repeated_pairs_are_merged():
    day = 1_600_000_000
    assert merge_first_user_rows(
        rating=[5, 1, 2, 3], time=[day, day + 9, day + 3, day]
    ).ratings == [1]
    assert merge_first_user_rows(
        rating=[5, 1, 2, 3], time=[day + 9, day + 9, day, day]
    ).ratings == [3]
    assert merge_first_user_rows(
        rating=[5, 2, None, 3], time=[day, day + 1, day + 2, day]
    ).ratings == [2]
    assert merge_first_user_rows(rating=[5, 1, None, 3]).ratings == [3]
    assert merge_first_user_rows(count=[5, 1, 2, 3]).counts == [8]
    assert merge_first_user_rows(time=[day] * 4).counts == [3]


@pytest.mark.parametrize(
    ("values", "relevant"),
    [
        ([1, 2, 3, 4, 5], 4),
        (range(1, 11), 8),
        ([0.5, 3.5, 5], 4),
        ([0, 7, 10], 7),
        ([-10, 2.25, 10], 4),
        ([1, 5, None], 4),
        ([3, 4, 5], 4),
        ([0] * 999 + [1], 1),
    ],
)
def test_auto_threshold_is_70_percent_of_scale(values, relevant):
    frame = generate_ratings().assign(
        rating=lambda rows: np.resize(np.array(values, float), len(rows))
    )
    _, (fold,) = build_folds(frame, Holdout(), unrated="none")
    assert fold.relevant == relevant


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (Temporal(), "needs times"),
        (LeaveLast(), "needs times"),
        (ColdItems(), "needs item features"),
        (ColdUsers(), "needs user features"),
    ],
)
def test_split_error_names_missing_data(split, message):
    with pytest.raises(InputError, match=message):
        build_folds(generate_ratings().drop(columns="time"), split)


def test_given_test_pairs_seen_in_training_are_dropped(project):
    project.ratings[:900].to_csv("train.csv", index=False)
    project.ratings[880:].to_csv("test.csv", index=False)
    split = {"method": "given", "train": "train.csv", "test": "test.csv"}
    (fold,) = project.run(dataset=None, split=split).manifest.folds
    assert (fold.train_rows, fold.test_rows) == (900, len(project.ratings) - 900)
    assert [(step.rows, "seen" in step.reason) for step in fold.steps] == [(20, True)]


@pytest.mark.parametrize("max_id", [50, 2**31 - 1])
def test_row_sort_matches_lexsort_for_any_id_width(max_id):
    rng = np.random.default_rng(0)
    users, items = rng.choice(np.array([0, 7, max_id], np.int32), (2, 500))
    times = rng.permutation(500).astype(float)
    rows = Interactions(users, items, None, None, times)
    assert compute_sort_order(rows).tolist() == np.lexsort([times, items, users]).tolist()
