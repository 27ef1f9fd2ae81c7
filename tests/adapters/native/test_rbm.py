from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax

from matrices import build_train, draw_sparse_mask, fit_and_score
from recarena_adapters import ModelError, Pairs
from recarena_adapters.native.rbm import kernels
from recarena_adapters.native.rbm.model import RBM

pytestmark = pytest.mark.slow  # its kernels are slow to compile

SEEN = draw_sparse_mask((6, 5), 0.4)
LEVELS = np.random.default_rng(1).integers(3, size=SEEN.shape)
VALUES = np.array([1, 2.5, 5])
STATES = np.array(list(product([0, 1], repeat=4)))


def fit_tiny_rbm(**params):
    """Fit an RBM with four hidden units and weights large enough to matter."""
    model = RBM(hidden=4, learning_rate=0.1, weight_decay=0, ridge=0.1, presence=1, **params)
    return model, fit_and_score(model, build_train(SEEN, VALUES[LEVELS]))


def expand_params(rbm):
    """Return weights as units x levels x hidden, and biases as cases x units x levels."""
    offsets = np.add.outer(rbm.case_offsets, rbm.unit_offsets)
    biases = rbm.level_biases + offsets[..., None] * rbm.slopes
    return (rbm.basis @ rbm.weights).astype(float), biases.astype(float)


def infer_by_enumeration(inputs, weights, biases):
    energies = -(STATES @ inputs + weights @ STATES.T + biases[:, None])  # levels x states
    return softmax(-energies).sum(axis=1)


def infer_by_mean_field(inputs, weights, biases):
    return softmax(biases + weights @ expit(inputs))


@pytest.mark.parametrize("user_based", [False, True])
@pytest.mark.parametrize(
    ("inference", "infer_probabilities"),
    [("exact", infer_by_enumeration), ("mean_field", infer_by_mean_field)],
)
def test_prediction_is_expected_rating(inference, infer_probabilities, user_based):
    model, scores = fit_tiny_rbm(inference=inference, user_based=user_based)
    weights, biases = expand_params(model._rbm)
    seen, levels = (SEEN, LEVELS) if user_based else (SEEN.T, LEVELS.T)
    expected = np.empty(seen.shape)
    for case, unit in np.ndindex(seen.shape):
        observed_weights = weights[seen[case], levels[case, seen[case]]]
        inputs = model._rbm.hidden_biases + observed_weights.sum(axis=0)
        expected[case, unit] = (
            infer_probabilities(inputs, weights[unit], biases[case, unit]) @ VALUES
        )
    expected = expected if user_based else expected.T
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    users, items = np.nonzero(~SEEN)
    np.testing.assert_allclose(model.predict(Pairs(users, items)), expected[~SEEN], atol=1e-4)


def test_inference_methods_differ_on_tiny_rbm():
    assert np.abs(fit_tiny_rbm(inference="exact")[1] - fit_tiny_rbm()[1]).max() > 0.05


def test_mean_step_matches_contrastive_divergence():
    rbm = fit_tiny_rbm(user_based=True)[0]._rbm
    units = np.array([0, 2, 3], np.uint32)
    levels = np.array([2, 0, 1], np.uint8)
    weights, biases = expand_params(rbm)
    positive_hidden = expit(rbm.hidden_biases + weights[units, levels].sum(axis=0))
    expected = np.zeros(rbm.weights.shape)
    expected[units] = rbm.basis[levels, :, None] * positive_hidden
    for state in STATES:
        visible = softmax(biases[0, units] + weights[units] @ state, axis=1)
        negative_hidden = expit(rbm.hidden_biases + np.einsum("vk,vkj->j", visible, weights[units]))
        probability = np.where(state, positive_hidden, 1 - positive_hidden).prod()
        expected[units] -= probability * (visible @ rbm.basis)[..., None] * negative_hidden

    cases = kernels.VisibleData(np.array([0, 3]), units, levels)
    steps = []
    for seed in range(4000):
        updated = rbm._replace(weights=rbm.weights.copy(), hidden_biases=rbm.hidden_biases.copy())
        kernels.run_cd1_epoch(updated, cases, np.array([0]), 1.0, np.zeros(5, np.float32), seed)
        steps.append(updated.weights - rbm.weights)
    errors = np.abs(np.mean(steps, axis=0) - expected)
    assert (errors <= 4 * np.std(steps, axis=0) / np.sqrt(len(steps)) + 1e-4).all()


def build_two_group_data():
    rng = np.random.default_rng(0)
    same_group = np.equal.outer(np.arange(150) % 2, np.arange(120) % 2)
    return draw_sparse_mask(same_group.shape, 0.4), (
        0.25 + 0.5 * same_group + rng.normal(0, 0.1, same_group.shape)
    )


@pytest.mark.parametrize("user_based", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "step"), [(0, 1, 1), (0.5, 5, 0.5), (1, 10, 1), (0, 100, 1), (-10, 10, 1e-3)]
)
def test_fit_recovers_preferences_on_any_scale(low, high, step, user_based):
    seen, utilities = build_two_group_data()
    ratings = low + step * np.rint(utilities.clip(0, 1) * (high - low) / step)
    scores = fit_and_score(RBM(user_based=user_based), build_train(seen, ratings))
    assert np.sqrt(np.mean((scores - ratings)[~seen] ** 2)) < 0.5 * ratings.std()


@pytest.mark.parametrize("inference", ["mean_field", "exact"])
def test_constant_ratings_are_predicted(inference):
    train = build_train(SEEN, np.full(SEEN.shape, 3.0))
    np.testing.assert_allclose(fit_and_score(RBM(inference=inference), train), 3)


def test_seed_determines_scores():
    first, same_seed, other_seed = (
        fit_and_score(RBM(), build_train(SEEN, VALUES[LEVELS], seed=seed)) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, same_seed)
    assert not np.array_equal(first, other_seed)


@pytest.mark.parametrize(("inference", "rate"), [("exact", 100), ("mean_field", 1e38)])
def test_overflow_raises_model_error(inference, rate):
    model = RBM(inference=inference, learning_rate=rate, weight_decay=0, ridge=0)
    with pytest.raises(ModelError, match="diverged"), np.errstate(all="ignore"):
        fit_and_score(model, build_train(SEEN, VALUES[LEVELS]))
