"""Kernels of a restricted Boltzmann machine with softmax visible units, most of them missing.

A case is one training example: an item with its ratings or, if user-based, a user with theirs.
"""

from typing import NamedTuple

import numpy as np

from recarena_adapters._numerics.primitives import (
    create_random_stream,
    dot,
    fill_uniform,
    inlined,
    kernel,
)

ZERO, ONE = np.float32(0), np.float32(1)


class RBMParams(NamedTuple):
    """The weights and biases, where a visible unit has a level for each rating value.

    The weight between level k of visible unit v and hidden unit j is basis[k] . weights[v, :, j].
    In case c, that level's bias is level_biases[k] + (unit_offsets[v] + case_offsets[c]) slopes[k].
    """

    basis: np.ndarray  # levels x polynomial terms
    weights: np.ndarray  # visible units x terms x hidden units
    hidden_biases: np.ndarray
    level_biases: np.ndarray
    slopes: np.ndarray
    unit_offsets: np.ndarray
    case_offsets: np.ndarray


class VisibleData(NamedTuple):
    """The observed visible units of each case and their levels, in CSR form."""

    starts: np.ndarray
    units: np.ndarray
    levels: np.ndarray


@kernel
def compute_hidden_probabilities(rbm: RBMParams, cases: VisibleData) -> np.ndarray:
    """Compute p(h_j = 1 | the observed units) for each case."""
    hidden = np.empty((len(cases.starts) - 1, len(rbm.hidden_biases)), np.float32)
    for case in range(len(hidden)):
        _activate_hidden(rbm, cases, case, hidden[case])
    return hidden


@kernel
def run_cd1_epoch(
    rbm: RBMParams,
    cases: VisibleData,
    order: np.ndarray,
    rate: float,
    decays: np.ndarray,
    seed: int,
) -> None:
    """Take a step of contrastive divergence (CD-1) for each case, on its observed units."""
    basis = rbm.basis
    weights = rbm.weights
    hidden_biases = rbm.hidden_biases
    positive, negative = np.empty_like(hidden_biases), np.empty_like(hidden_biases)
    states = np.empty_like(hidden_biases)
    step = np.float32(rate)
    for case in order:
        units = cases.units[cases.starts[case] : cases.starts[case + 1]]
        levels = cases.levels[cases.starts[case] : cases.starts[case + 1]]
        _activate_hidden(rbm, cases, case, positive)
        fill_uniform(create_random_stream(seed, case), states)
        for j in range(len(states)):
            states[j] = states[j] < positive[j]
        expected_basis = _reconstruct_visible(rbm, case, units, states, negative)
        for n in range(len(units) - 1, -1, -1):  # the last rows read are still in the cache
            unit = units[n]
            shrink = ONE / (ONE + step * decays[unit])  # stable however large the decay
            for term in range(basis.shape[1]):
                positive_step = step * basis[levels[n], term]
                negative_step = step * expected_basis[n, term]
                for j in range(len(states)):
                    change = positive_step * positive[j] - negative_step * negative[j]
                    weights[unit, term, j] = shrink * (weights[unit, term, j] + change)
        for j in range(len(states)):
            hidden_biases[j] += step * (positive[j] - negative[j])


@kernel
def compute_exact_expectations(
    rbm: RBMParams, hidden: np.ndarray, cases: np.ndarray, units: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Compute the expected rating of units[n] in cases[n], marginalising the hidden units.

    A level multiplies the case's probability by exp(bias) prod_j (1 - p_j + p_j exp(weight_j)),
    where p is `hidden`. Adjacent equal `units` reuse `gains`, so sort by unit.
    """
    expected = np.empty(len(cases), np.float32)
    logits = np.empty_like(rbm.slopes)
    gains = np.empty((len(logits), hidden.shape[1]), np.float32)
    for n in range(len(cases)):
        if n == 0 or units[n] != units[n - 1]:
            for k in range(len(logits)):
                gain = gains[k]
                gain[:] = 0
                _add_input(rbm.weights, units[n], rbm.basis[k], gain)
                for j in range(len(gain)):
                    gain[j] = np.expm1(gain[j])
        _set_biases(rbm, cases[n], units[n], logits)
        probabilities = hidden[cases[n]]
        for k in range(len(logits)):
            product = 1.0
            for j in range(len(probabilities)):
                product *= ONE + probabilities[j] * gains[k, j]
            logits[k] += np.log(product)
        _apply_softmax(logits)
        expected[n] = dot(logits, values)
    return expected


@kernel
def _activate_hidden(rbm: RBMParams, cases: VisibleData, case: int, hidden: np.ndarray) -> None:
    """Write p(h_j = 1 | the observed units of `case`) to `hidden`."""
    hidden[:] = 0
    for entry in range(cases.starts[case], cases.starts[case + 1]):
        _add_input(rbm.weights, cases.units[entry], rbm.basis[cases.levels[entry]], hidden)
    _apply_logistic(hidden, rbm.hidden_biases)


@kernel
def _reconstruct_visible(
    rbm: RBMParams, case: int, units: np.ndarray, states: np.ndarray, hidden: np.ndarray
) -> np.ndarray:
    """Run the negative phase: reconstruct `units` from `states`, then update `hidden`.

    Returns each unit's expected row of the basis.
    """
    basis = rbm.basis
    expected_basis = np.empty((len(units), basis.shape[1]), np.float32)
    probabilities = np.empty_like(rbm.slopes)
    hidden[:] = 0
    for n, unit in enumerate(units):
        _set_biases(rbm, case, unit, probabilities)
        for term in range(1, basis.shape[1]):  # the first is constant, which a softmax ignores
            activation = dot(rbm.weights[unit, term], states)
            for k in range(len(probabilities)):
                probabilities[k] += basis[k, term] * activation
        _apply_softmax(probabilities)
        for term in range(basis.shape[1]):
            coefficient = ZERO
            for k in range(len(probabilities)):
                coefficient += basis[k, term] * probabilities[k]
            expected_basis[n, term] = coefficient
        _add_input(rbm.weights, unit, expected_basis[n], hidden)
    _apply_logistic(hidden, rbm.hidden_biases)
    return expected_basis


@inlined
def _add_input(
    weights: np.ndarray, unit: int, coefficients: np.ndarray, inputs: np.ndarray
) -> None:
    """Add `coefficients` @ `weights[unit]` to the hidden units' `inputs`."""
    for term in range(len(coefficients)):
        coefficient = coefficients[term]
        for j in range(len(inputs)):
            inputs[j] += coefficient * weights[unit, term, j]


@inlined
def _set_biases(rbm: RBMParams, case: int, unit: int, logits: np.ndarray) -> None:
    """Write the bias of each level of `unit` in `case` to `logits`."""
    offset = rbm.unit_offsets[unit] + rbm.case_offsets[case]
    for k in range(len(logits)):
        logits[k] = rbm.level_biases[k] + offset * rbm.slopes[k]


@inlined
def _apply_logistic(inputs: np.ndarray, biases: np.ndarray) -> None:
    for j in range(len(inputs)):
        inputs[j] = ONE / (ONE + np.exp(-inputs[j] - biases[j]))


@inlined
def _apply_softmax(logits: np.ndarray) -> None:
    max_logit = logits[0]
    total = ZERO
    for k in range(len(logits)):
        max_logit = max(max_logit, logits[k])
    for k in range(len(logits)):
        logits[k] = np.exp(logits[k] - max_logit)
        total += logits[k]
    for k in range(len(logits)):
        logits[k] /= total
