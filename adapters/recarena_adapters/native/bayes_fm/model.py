from typing import ClassVar, Self

import numpy as np

from recarena_adapters import Choice, FactorAdapter, Factors, Pairs, Range, Size, Train, param
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters.base import copy_with

# The mean of the samples has a higher rank than one sample, especially on sparse data.
MAX_POSTERIOR_FLOATS = 1 << 25
MIN_RANK, MAX_RANK = 2, 8  # times the factors of one sample


class BayesFM(FactorAdapter):
    """A Bayesian factorization machine, Gibbs-sampled.

    r(u, i, t) ~ N(mean + b_u + b_i + p_u . q_i + the biases of t's periods, 1 / (a a_u a_i))
    (b_u, p_u) ~ N(m + the sum of x_uj v_j, a diagonal variance), and the same for items

    The columns j of x are an id's attributes (`features`) and its set of training interactions,
    rated or not (`implicit`). Each block has a prior variance of its own. Users' columns interact
    with items' columns, and not with each other. With `time`, there are biases for a
    user's month, day, ten minutes and minute, for an item's two months and for everyone's day.
    A period that training did not see has none, and ranking uses none. With `context`, each value
    of a field has a bias, and one for each user and each item.

    Every variance is sampled too, as are the reliabilities a_u and a_i, so there is no learning
    rate or regularisation to tune. A prediction is the mean over `samples` sweeps, after `burn_in`
    that are discarded. More samples take more time and no more memory. With the four switches
    off, this is Bayesian PMF with biases.
    """

    family = "factorisation machines"
    learns_from = "ratings"
    citation = "Rendle (2013). Scaling Factorization Machines to Relational Data. PVLDB 6(5)."

    factors: int = param(32, Range(8, 64, log=True), at_least=1)
    samples: int = param(300, at_least=1)
    burn_in: int = param(20)
    features: bool = True
    implicit: bool = param(True, Choice(True, False))
    time: bool = param(True, Choice(True, False))
    context: bool = True

    _state_attributes: ClassVar = {"period_biases": "_period_biases"}

    @property
    def scores_cold(self) -> bool:
        return self.features

    def memory_needed(self, size: Size) -> int:
        id_count = size.users + size.items
        column_count = 3 * self._choose_posterior_rank(id_count) + 10 * (1 + self.factors)
        return 4 * column_count * id_count + 160 * size.rows

    @classmethod
    def warm_up(cls) -> None:
        from recarena_adapters.native.bayes_fm.chain import Chain, EntityParams, GroupBiases

        warm_up_kernels(cls(factors=1, samples=1, burn_in=0))
        # The warm-up data has no shared periods, so compile the group-bias kernel separately.
        zero_ids = np.zeros(1, np.uint32)
        users, items = (EntityParams(zero_ids, n_ids=1, blocks=[], factors=1) for _ in range(2))
        chain = Chain(np.zeros(1), users, items, [GroupBiases(zero_ids)], seed=0)
        chain.draw_parameters(overrelaxation=0.0)

    def factorise(self, train: Train) -> Factors:
        from recarena_adapters.native.bayes_fm import blocks, cold, periods, posterior
        from recarena_adapters.native.bayes_fm.chain import Chain, EntityParams, GroupBiases

        user_features, item_features = blocks.build_feature_blocks(
            train, self.features, self.implicit
        )
        pairs, ratings = train.observations()
        users = EntityParams(pairs.users, train.n_users, user_features.blocks, self.factors)
        items = EntityParams(pairs.items, train.n_items, item_features.blocks, self.factors)
        groupings = periods.group_by_period(pairs) if self.time else []
        groupings += periods.group_by_context(pairs) if self.context else []
        scaler = RatingScaler.from_moments(train)
        if not scaler.unit:  # the pairs' means do not vary, as when all rows share one pair
            scaler = RatingScaler(scaler.offset, float(ratings.std(dtype=float)))
        group_biases = [GroupBiases(groups) for _, groups in groupings]

        chain = Chain(scaler.transform(ratings), users, items, group_biases, train.seed)
        posterior.run_burn_in(chain, self.burn_in)
        rank = self._choose_posterior_rank(train.n_users + train.n_items)
        means = posterior.average_samples(chain, self.samples, rank)
        cold.infer_vectors(means.users, users.counts, user_features, weight_by_popularity=False)
        cold.infer_vectors(means.items, items.counts, item_features, weight_by_popularity=True)

        self._period_biases = [
            (index, scaler.unit * biases)
            for (index, _), biases in zip(groupings, means.group_biases, strict=True)
        ]
        p, q = means.users, means.items
        return scaler.build_factors(p[:, 1:], q[:, 1:], (p[:, 0], q[:, 0]))

    def predict(self, pairs: Pairs) -> np.ndarray:
        period_biases = sum(
            index.look_up_values(biases, pairs) for index, biases in self._period_biases
        )
        return super().predict(pairs) + period_biases

    def fold_in(self, histories: Train) -> Self:
        non_user_biases = [
            (index, biases) for index, biases in self._period_biases if index.by != "users"
        ]
        return copy_with(super().fold_in(histories), _period_biases=non_user_biases)

    def _choose_posterior_rank(self, n_ids: int) -> int:
        max_rank_in_memory = MAX_POSTERIOR_FLOATS // n_ids
        return min(max(max_rank_in_memory, MIN_RANK * self.factors), MAX_RANK * self.factors)
