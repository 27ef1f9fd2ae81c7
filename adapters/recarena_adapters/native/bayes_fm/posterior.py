"""Burn-in, and the averaging of the chain's samples."""

from dataclasses import dataclass

import numpy as np

from recarena_adapters.native.bayes_fm.chain import Chain
from recarena_adapters.native.bayes_fm.mean_product import MeanProduct

OVERRELAXATION = 0.8
AVERAGING_WINDOW = 10  # sweeps in which the factors rotate little enough to be averaged directly


@dataclass(frozen=True)
class Posterior:
    """Posterior means. A vector is a bias, then factors whose products have the samples' mean."""

    users: np.ndarray
    items: np.ndarray
    group_biases: list[np.ndarray]


def run_burn_in(chain: Chain, sweep_count: int) -> None:
    for sweep in range(sweep_count):
        chain.draw_parameters(overrelaxation=0.0)
        # Parameters start at 0, where precisions drawn too early would keep them.
        if sweep >= sweep_count // 2:
            chain.draw_precisions()


def average_samples(chain: Chain, sample_count: int, rank: int) -> Posterior:
    """Average `sample_count` sweeps of `chain`, with at most `rank` factors in the result."""
    entities = (chain.users, chain.items)
    biases = [np.zeros(len(entity.rated), np.float32) for entity in entities]
    group_biases = [np.zeros_like(grouping.values) for grouping in chain.group_biases]
    product = MeanProduct(chain.users.counts + 1, chain.items.counts + 1, rank)
    for start in range(0, sample_count, AVERAGING_WINDOW):
        window_length = min(AVERAGING_WINDOW, sample_count - start)
        users, items = (
            np.zeros((len(entity.rated), len(entity.mean)), np.float32) for entity in entities
        )
        for _ in range(window_length):
            chain.draw_parameters(OVERRELAXATION)
            chain.draw_precisions()
            users += chain.users.collect_vectors()
            items += chain.items.collect_vectors()
            for mean, grouping in zip(group_biases, chain.group_biases, strict=True):
                mean += grouping.values / sample_count
        biases[0] += users[:, 0] / sample_count
        biases[1] += items[:, 0] / sample_count
        product.add_product(
            users[:, 1:] / window_length,
            items[:, 1:] / window_length,
            weight=window_length / sample_count,
        )
    users, items = (
        np.column_stack(columns) for columns in zip(biases, product.get_factors(), strict=True)
    )
    return Posterior(users, items, group_biases)
