"""Replicates: a few extra fits that show how a model's score would vary with the seed.

Repeating whole searches would multiply a run's cost. Each replicate instead takes a trial that
another search might have chosen, and fits it with another seed.
"""

import math
from collections.abc import Sequence

import numpy as np

from recarena.evaluation.bootstrap import RESAMPLES, resample
from recarena.tuning.search import Search
from recarena.tuning.space import Params

REPLICATES = 3
INCLUSION_PROBABILITY = 1 - 1 / math.e  # that a bootstrap resample contains a given trial


def list_replicate_quantiles(fold: int, fold_count: int, seed_count: int) -> list[float]:
    """Return the quantiles at which `fold` fits replicates, evenly spaced over all folds.

    There are none if `seed_count` exceeds `REPLICATES`: the seeds then measure the variance.
    """
    per_fold = math.ceil(REPLICATES / fold_count) if seed_count <= REPLICATES else 0
    return [
        (index * fold_count + fold + 0.5) / (per_fold * fold_count) for index in range(per_fold)
    ]


def derive_fit_seed(seed: int, fold: int, replicate: int = 0) -> int:
    """Derive a distinct seed for each fit, so that the folds' random errors are independent."""
    if not (fold or replicate):
        return seed
    return int(np.random.default_rng([seed, fold, replicate, 3]).integers(2**31))


def choose_replicate_params(
    search: Search, sign: int, quantiles: Sequence[float], seed: int
) -> list[Params]:
    """Bootstrap the selection of the best trial, and return the winner at each of `quantiles`.

    Both the validation users and the trials are resampled. Quantile 0 is the selected trial, and
    quantile 1 is the trial with the worst validation value that wins any resample.
    """
    indices = [index for index, trial in enumerate(search.trials) if not math.isnan(trial.value)]
    if len(indices) < 2:
        return [search.params for _ in quantiles]
    indices.sort(key=lambda index: -sign * search.trials[index].value)
    trials = [search.trials[index] for index in indices]
    values = np.array([[trial.value] for trial in trials])
    series = [[trial.sums] for trial in trials if trial.sums]
    if series:
        values, _ = resample(series, seed)
    rng = np.random.default_rng([seed, 2])
    is_included = rng.random((len(trials), RESAMPLES)) < INCLUSION_PROBABILITY
    is_included[np.array(indices) < search.fixed_trial_count] = True
    winners = np.where(is_included & ~np.isnan(values), sign * values, -np.inf).argmax(axis=0)
    return [trials[index].params for index in np.quantile(winners, quantiles, method="nearest")]
