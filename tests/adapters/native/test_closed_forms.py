"""Each linear model against its formula, in dense double precision."""

from dataclasses import replace

import numpy as np
import pytest

from matrices import build_train, draw_sparse_mask, fit_and_score
from recarena_adapters import Pairs
from recarena_adapters.arrays import as_dense
from recarena_adapters.native.ease import solvers
from recarena_adapters.native.ease.model import EASE
from recarena_adapters.native.factor_knn import FactorKNN
from recarena_adapters.native.graph_filter import GraphFilter
from recarena_adapters.native.ials.model import IALS
from recarena_adapters.native.next_item import SequentialEASE, SequentialRules
from recarena_adapters.native.sar import SAR

SHAPES = [(60, 25), (25, 60)]
DAY = 86_400


def assert_close(actual, expected, tolerance=2e-4):
    np.testing.assert_allclose(
        np.nan_to_num(actual), expected, atol=tolerance * abs(expected).max()
    )


def score_folded_in(model, train):
    return as_dense(model.fold_in(train).score(np.arange(train.n_users)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("max_dense", [1, 100])
@pytest.mark.parametrize(
    ("dropout", "power", "discount"), [(0, 0, 0), (0.4, 0.5, 0), (0.4, 1, 0.3)]
)
def test_ease_solvers_match_formula(monkeypatch, shape, max_dense, dropout, power, discount):
    monkeypatch.setattr(solvers, "TARGETS_PER_BLOCK", 7)
    seen = draw_sparse_mask(shape, 0.25)
    low = draw_sparse_mask(shape, 0.1, seed=1) & ~seen
    train = replace(build_train(seen), _load_low_rated=lambda: Pairs(*np.nonzero(low)))
    x = seen + 0.4 * low
    sizes = (seen | low).sum(axis=1)
    weights = sizes ** -float(power)
    gram = x.T @ (x * (weights * sizes.sum() / (weights @ sizes))[:, None])
    inverse = np.linalg.inv(gram + np.diag(3 + dropout / (1 - dropout) * gram.diagonal()))
    scale = seen.sum(axis=0) ** discount
    expected = (x * scale) @ (np.eye(len(gram)) - inverse / inverse.diagonal()) / scale
    options = {"dropout": dropout, "user_power": power, "discount": discount}
    model = EASE(regularization=3, low_ratings=0.4, max_dense=max_dense, **options)
    assert_close(fit_and_score(model, train), expected)
    assert_close(score_folded_in(model, train), expected)


def test_ease_sparse_solver_is_exact_for_disjoint_communities(monkeypatch):
    """Each block's inputs cover a whole community, and the four communities share no user."""
    from scipy.linalg import block_diag

    monkeypatch.setattr(solvers, "TARGETS_PER_BLOCK", 10)
    monkeypatch.setattr(solvers, "INPUTS_PER_BLOCK", 25)
    monkeypatch.setattr(solvers, "EMBEDDING_RANK", 4)
    seen = block_diag(*(draw_sparse_mask((50, 20), 0.4, seed) for seed in range(4)))
    train = build_train(seen[:, np.random.default_rng(0).permutation(80)])
    assert_close(fit_and_score(EASE(max_dense=1), train), fit_and_score(EASE(), train))


@pytest.mark.parametrize("shape", [*SHAPES, (300, 200)])
@pytest.mark.parametrize("order", [1, 3])
def test_graph_filter_matches_formula(shape, order):
    groups = np.add.outer(np.arange(shape[0]), -np.arange(shape[1])) % 4 == 0
    seen = draw_sparse_mask(shape, 0.03) | groups & draw_sparse_mask(shape, 0.8, seed=1)
    degrees = seen.sum(axis=0)
    normalised = seen / np.sqrt(np.outer(seen.sum(axis=1), degrees))
    graph = normalised.T @ normalised
    leading = np.linalg.eigh(graph)[1][:, -4:]
    sharpened = np.linalg.matrix_power(np.eye(len(graph)) - 0.6 * graph, order - 1)
    expected = seen / degrees**0.4 @ (graph @ sharpened + 0.3 * leading @ leading.T) * degrees**0.4
    model = GraphFilter(rank=4, low_pass=0.3, degree_power=0.4, sharpening=0.6, order=order)
    assert_close(fit_and_score(model, build_train(seen)), expected)


@pytest.mark.parametrize("popularity_power", [0, 0.5])
def test_ials_converges_to_zero_gradient(popularity_power):
    seen = draw_sparse_mask((50, 30), 0.25)
    counts = np.random.default_rng(0).integers(1, 4, seen.shape) * seen
    options = {"popularity_power": popularity_power, "weight": "raw", "scaling": 0.7}
    model = IALS(factors=6, regularization=0.5, unobserved=0.2, epochs=400, **options)
    train = build_train(seen, counts=counts)
    scores = fit_and_score(model, train)
    unobserved = seen.sum(axis=0) ** popularity_power
    unobserved = np.broadcast_to(0.2 * unobserved / unobserved.mean(), seen.shape)
    errors = counts * (scores - 1) + unobserved * scores
    p, q = model.fitted.users, model.fitted.items
    for vectors, fixed_vectors, error, axis in ((p, q, errors, 1), (q, p, errors.T, 0)):
        frequencies = (counts + unobserved).sum(axis=axis) ** 0.7
        assert_close(
            -error @ fixed_vectors,
            0.5 * (frequencies / frequencies.mean())[:, None] * vectors,
            0.01,
        )
    assert_close(score_folded_in(model, train), scores, 0.002)


def build_sequences(shape=(40, 20)):
    """Return the training set, each user's items in time order, and each item's event count."""
    seen = draw_sparse_mask(shape, 0.3)
    times = np.random.default_rng(0).permutation(seen.size).reshape(shape)
    item_sequences = [
        np.flatnonzero(row)[np.argsort(user_times[row])]
        for row, user_times in zip(seen, times, strict=True)
    ]
    return build_train(seen, times=times), item_sequences, seen.sum(axis=0)


def sum_item_weights(items, weights, n_items=20):
    return np.bincount(items[: len(weights)], weights[: len(items)], n_items)


def build_examples(item_sequences, target_weights):
    """Return the history and target rows of all events, and each user's final history row."""
    history_weights = np.arange(1, 4) ** -0.7
    splits = [
        (items[:n][::-1], items[n:]) for items in item_sequences for n in range(1, len(items))
    ]
    histories = np.array([sum_item_weights(before, history_weights) for before, _ in splits])
    targets = np.array([sum_item_weights(after, target_weights) for _, after in splits])
    return (
        histories,
        targets,
        np.array([sum_item_weights(items[::-1], history_weights) for items in item_sequences]),
    )


def test_sequential_rules_matches_formula():
    train, item_sequences, counts = build_sequences()
    histories, targets, final_histories = build_examples(item_sequences, np.ones(1))
    rules = histories.T @ targets + 0.3 * targets.T @ histories
    model = SequentialRules(window=3, decay=0.7, normalise=0.5, discount=0.2, backwards=0.3)
    assert_close(fit_and_score(model, train), final_histories / counts**0.5 @ rules / counts**0.2)


def test_sequential_ease_matches_formula():
    train, item_sequences, counts = build_sequences()
    histories, targets, final_histories = build_examples(item_sequences, np.array([1, 0.5, 0.25]))
    gram = histories.T @ histories
    weights = np.linalg.solve(gram + np.diag(2 + 0.3 * gram.diagonal()), histories.T @ targets)
    options = {"regularization": 2, "dropout": 0.3, "lookahead": 0.5, "discount": 0.2}
    model = SequentialEASE(window=3, decay=0.7, **options)
    assert_close(fit_and_score(model, train), final_histories @ weights / counts**0.2)


@pytest.mark.parametrize("similarity", ["jaccard", "lift", "count"])
def test_sar_matches_formula(similarity):
    seen = draw_sparse_mask((40, 20), 0.3)
    days = np.random.default_rng(0).uniform(0, 50, seen.shape) * seen
    cooccurrences = seen.T.astype(float) @ seen
    item_counts = cooccurrences.diagonal()
    divisors = {
        "jaccard": item_counts + item_counts[:, None] - cooccurrences,
        "lift": np.outer(item_counts, item_counts),
        "count": 1,
    }
    affinity = seen * 0.5 ** ((days.max(axis=1, keepdims=True) - days) / 10)
    model = SAR(similarity=similarity, half_life=10)
    expected = affinity @ (cooccurrences / divisors[similarity])
    assert_close(fit_and_score(model, build_train(seen, times=DAY * days)), expected)


@pytest.mark.parametrize("user_based", [True, False])
def test_factor_knn_matches_formula(user_based):
    seen = draw_sparse_mask((40, 25), 0.4)
    left, values, right = np.linalg.svd(seen.astype(float), full_matrices=False)
    vectors = (left if user_based else right.T)[:, :5] * values[:5]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    nearest = np.where(cosines >= np.sort(cosines)[:, -7, None], cosines, 0) ** 2
    model = FactorKNN(user_based=user_based, factors=5, neighbours=6, power=2)
    assert_close(
        fit_and_score(model, build_train(seen)), nearest @ seen if user_based else seen @ nearest
    )
