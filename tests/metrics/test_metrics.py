from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

from recarena.evaluation.evaluator import Evaluator
from recarena.evaluation.slices import build_slice_definitions
from recarena.metrics import beyond_accuracy
from recarena.metrics.registry import parse_metric
from recarena.protocol.outputs import Output
from recarena.protocol.splitters import Holdout
from support import build_folds, generate_ratings

DISTINCT_FOLD_COUNT = 8
TREC_MEASURES = {
    "precision": "P",
    "recall": "recall",
    "ndcg": "ndcg_cut",
    "map": "map_cut",
    "hit": "success",
}
GENRES = pd.DataFrame(
    {
        "item": [f"i{n}" for n in range(50)],
        "genres": ["|".join(g for b, g in enumerate("abc") if n >> b & 1) for n in range(50)],
    }
)


@cache  # building a fold takes longer than scoring it
def make_fold(seed):
    encoded, (fold,) = build_folds(
        generate_ratings(30, 60, 0.15, seed), Holdout(share=0.4), items=GENRES
    )
    return encoded, fold


def make_random_output(seed, k):
    """Return a data set, its fold, a random candidate order per test user, and its Output."""
    encoded, fold = make_fold(seed % DISTINCT_FOLD_COUNT)
    rng = np.random.default_rng(seed)
    train_data = fold.train_data()
    catalogue = np.flatnonzero(train_data.catalogue)
    orders = {
        user: rng.permutation(
            np.setdiff1d(catalogue, train_data.items[train_data.users == user])
        ).tolist()
        for user in fold.test_users
    }
    lists = np.array([(order[: rng.integers(2, 80)] + [-1] * k)[:k] for order in orders.values()])
    pairs = zip(fold.test.users, fold.test.items, strict=True)
    ranks = np.array([orders[u].index(i) if i in orders[u] else -1 for u, i in pairs])
    predictions = rng.uniform(0, 6, len(fold.test))
    return encoded, fold, orders, Output(predictions, lists, np.zeros(lists.shape), ranks)


def collect_positives(fold, row_mask=True):
    positives = fold.test.take((fold.test.ratings >= 4) & row_mask)
    return {
        user: set(positives.items[positives.users == user]) for user in np.unique(positives.users)
    }


def run_trec_eval(fold, lists, k, row_mask=True):
    qrels = {
        str(u): {str(i): 1 for i in items} for u, items in collect_positives(fold, row_mask).items()
    }
    run = {
        str(user): {str(item): -float(rank) for rank, item in enumerate(row[:k]) if item >= 0}
        for user, row in zip(fold.test_users, lists, strict=True)
    }
    measures = {f"{name}.{k}" for name in TREC_MEASURES.values()} | {"recip_rank"}
    means = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(run)).mean(axis=1)
    values = {f"{metric}@{k}": means[f"{name}_{k}"] for metric, name in TREC_MEASURES.items()}
    return values | {f"mrr@{k}": means["recip_rank"]}


def compute_metrics(fold, output, names):
    return Evaluator(fold).score(output, [*map(parse_metric, names)]).values


@given(st.integers(0, 39), st.integers(1, 30))
def test_list_metrics_match_trec_eval(seed, k):
    _, fold, _, output = make_random_output(seed, 30)
    expected = run_trec_eval(fold, output.items, k)
    assert compute_metrics(fold, output, expected) == pytest.approx(expected, abs=1e-9, rel=0)


@given(st.integers(0, 39))
def test_auc_equals_fraction_of_ordered_pairs(seed):
    _, fold, orders, output = make_random_output(seed, 5)
    aucs = []
    for user, positives in collect_positives(fold).items():
        order = orders[user]
        negatives = [item for item in order if item not in positives]
        is_ordered = [
            i in order and order.index(i) < order.index(j) for i in positives for j in negatives
        ]
        aucs.append(np.mean(is_ordered))
    assert compute_metrics(fold, output, ["auc"])["auc"] == pytest.approx(np.mean(aucs))


def compute_damped_mean(errors):
    return errors.sum() / (len(errors) + 5)


def test_rating_errors_use_clipped_bias_fallback():
    _, fold, _, output = make_random_output(0, 5)
    output.predictions[::3] = np.nan
    train = pd.DataFrame(
        {
            "user": fold.select_train_rows().users,
            "item": fold.select_train_rows().items,
            "rating": fold.select_train_rows().ratings,
        }
    )
    mean = train["rating"].mean()
    train["error"] = train["rating"] - mean
    item_biases = train.groupby("item")["error"].agg(compute_damped_mean)
    user_biases = (
        (train["error"] - train["item"].map(item_biases))
        .groupby(train["user"])
        .agg(compute_damped_mean)
    )
    pairs = zip(fold.test.users, fold.test.items, strict=True)
    fallback = [mean + user_biases.get(u, 0) + item_biases.get(i, 0) for u, i in pairs]
    filled = np.where(np.isnan(output.predictions), fallback, output.predictions)
    errors = filled.clip(1, 5) - fold.test.ratings

    scores = Evaluator(fold).score(output, [parse_metric("rmse"), parse_metric("MAE")])

    expected = {"rmse": np.sqrt(np.mean(errors**2)), "MAE": np.abs(errors).mean()}
    assert scores.values == pytest.approx(expected)
    assert scores.fallback_ratings == np.isnan(output.predictions).mean()


@given(st.integers(0, 39))
def test_beyond_accuracy_metrics_match_definitions(seed):
    encoded, fold, _, output = make_random_output(seed, 6)
    evaluated = collect_positives(fold)
    rows = zip(fold.test_users, output.items, strict=True)
    lists = [[item for item in row if item >= 0] for user, row in rows if user in evaluated]
    popularity = pd.Series(fold.select_train_rows().items).value_counts().sort_index()
    share = popularity / len(set(fold.select_train_rows().users))
    head = set(
        popularity.sort_values(ascending=False, kind="stable").index[: -(-len(popularity) // 5)]
    )
    exposure = np.array([sum(item in row for row in lists) for item in popularity.index])
    genres = GENRES.set_index("item")["genres"].reindex(encoded.items.text).fillna("")
    genre_sets = [set(cell) - {"|"} for cell in genres]
    distances = [
        [1 - len(a & b) / np.sqrt(len(a) * len(b)) for a, b in combinations(sets, 2)]
        for sets in ([genre_sets[item] for item in row if genre_sets[item]] for row in lists)
    ]
    expected = {
        "coverage@6": np.mean(exposure > 0),
        "gini@6": np.abs(exposure[:, None] - exposure).mean() / 2 / exposure.mean(),
        "popularity@6": np.mean([share[row].mean() for row in lists]),
        "novelty@6": np.mean([-np.log2(share[row]).mean() for row in lists]),
        "long_tail@6": np.mean([np.mean([item not in head for item in row]) for row in lists]),
        "diversity@6": np.mean([np.mean(pairs) for pairs in distances if pairs]),
    }
    assert compute_metrics(fold, output, expected) == pytest.approx(expected)


@settings(max_examples=12)  # each example runs trec_eval on about 20 slices
@given(st.integers(0, 39))
def test_slice_score_equals_metric_on_slice_rows(seed):
    encoded, fold, _, output = make_random_output(seed, 10)
    clubs = pd.Categorical([["odd", "even", None][code % 3] for code in range(len(encoded.users))])
    slicings = {slicing.name: slicing for slicing in build_slice_definitions(fold, {"club": clubs})}
    metrics = [*map(parse_metric, ["ndcg@10", "map@10", "rmse"])]
    slices = Evaluator(fold, list(slicings.values())).score(output, metrics).slices
    assert {score.label for score in slices if score.dimension == "club"} == {
        "odd",
        "even",
        "(no value)",
    }
    for score in slices:
        slicing = slicings[score.dimension]
        rows = slicing.label_indices == slicing.labels.index(score.label)
        if score.metric == "rmse":
            errors = (output.predictions.clip(1, 5) - fold.test.ratings)[rows]
            expected = (np.sqrt(np.mean(errors**2)), len(set(fold.test.users[rows])))
        else:
            expected = (
                run_trec_eval(fold, output.items, 10, rows)[score.metric],
                len(collect_positives(fold, rows)),
            )
        assert (score.value, score.users) == pytest.approx(expected)


@pytest.mark.parametrize("resample_items", [False, True])
def test_bootstrap_sums_reproduce_metric_values(resample_items):
    _, fold, _, output = make_random_output(1, 10)
    names = ["rmse", "mae", "ndcg@10", "hit@3", "auc", "novelty@10", "diversity@10"]
    scores = Evaluator(fold, resample_items=resample_items).score(
        output, [*map(parse_metric, names)]
    )
    for name in names:
        sums = scores.sums[name]
        ratio = sums.totals.sum() / sums.weights.sum()
        assert sums.transform(ratio) == pytest.approx(scores.values[name], rel=1e-5)


def test_overlap_equals_dice_coefficient():
    first, second = np.array([[1, 2], [3, 4]]), np.array([[2, 1], [1, -1]])
    np.testing.assert_allclose(
        beyond_accuracy.compute_overlap([first, second]), [[1, 4 / 7], [4 / 7, 1]]
    )
