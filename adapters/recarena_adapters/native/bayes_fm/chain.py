"""The Gibbs sampler, for ratings standardised to mean 0 and variance 1.

A vector is a bias followed by factors. An id's features shift its vector's prior mean, so their
embeddings are drawn from the vectors alone: a sweep visits each rating and each entry of a feature
block a fixed number of times, however many items a user's implicit set holds.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix

from recarena_adapters.arrays import build_dense_index
from recarena_adapters.native.bayes_fm import kernels
from recarena_adapters.native.bayes_fm.rng import GibbsRNG

INIT_NOISE_VARIANCE = 0.6
INIT_BIAS_VARIANCE = 0.03
# The weight, in ratings, of the prior that an id's noise variance equals the global one.
USER_PRIOR_STRENGTH, ITEM_PRIOR_STRENGTH = 30, 60


def _init_precisions(width: int) -> np.ndarray:
    """Choose precisions that give a dot product the same initial variance at any width."""
    return np.full(width, 4 * np.sqrt(width), np.float32)


def _sum_squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", values, values, dtype=np.float64)


class BlockParams:
    """The embeddings of one feature block's columns, which share a prior."""

    def __init__(self, block: csr_matrix, rated: np.ndarray, width: int) -> None:
        block = block[:, block[rated].getnnz(axis=0) > 0]
        self.columns = block[rated].tocsc()
        self.unrated_rows = block[~rated]
        self.embeddings = np.zeros((block.shape[1], width), np.float32)
        self.precisions = _init_precisions(width)

    def draw_precisions(self, rng: GibbsRNG) -> None:
        sum_of_squares = _sum_squares(self.embeddings)
        factors = self.embeddings[:, 1:]
        self.precisions[0] = rng.draw_precision(sum_of_squares[0], len(self.embeddings))
        self.precisions[1:] = rng.draw_precision(sum_of_squares[1:].sum(), factors.size)


class EntityParams:
    """The parameters of the users, or of the items. Only those with a rating are sampled.

    `owners` holds each rating's user (or item). `reliabilities` multiplies the noise precision
    of each id's ratings.
    """

    def __init__(
        self, owners: np.ndarray, n_ids: int, blocks: Sequence[csr_matrix], factors: int
    ) -> None:
        self.counts = np.bincount(owners, minlength=n_ids)
        self.rated = self.counts > 0
        self.owners = build_dense_index(self.rated).astype(np.uint32)[owners]
        self.rows = np.argsort(owners, kind="stable").astype(np.uint32)
        self.starts = np.append(0, np.cumsum(self.counts[self.rated]))
        n_rated = len(self.starts) - 1
        width = 1 + factors
        self.vectors = np.zeros((n_rated, width), np.float32)
        self.offsets = np.zeros_like(self.vectors)  # `vectors` minus their prior means
        self.mean = np.zeros(width, np.float32)
        self.precisions = _init_precisions(width)
        self.blocks = [BlockParams(block, self.rated, width) for block in blocks]
        self.reliabilities = np.ones(n_rated, np.float32)

    def draw_prior_means(self, rng: GibbsRNG, overrelaxation: float) -> None:
        """Draw the shared mean and the feature embeddings, and update `offsets` to match."""
        precisions = len(self.offsets) * self.precisions + 1  # the mean's prior is N(0, 1)
        gradients = self.precisions * self.offsets.sum(axis=0) - self.mean
        step = gradients / precisions + rng.draw_normals(self.mean.shape) / np.sqrt(precisions)
        self.mean += step
        self.offsets -= step
        for block in self.blocks:
            columns = block.columns
            embeddings = block.embeddings
            kernels.draw_embeddings(
                columns.indptr,
                columns.indices,
                columns.data,
                self.offsets,
                self.precisions,
                embeddings,
                block.precisions,
                rng.draw_normals(embeddings.shape),
                overrelaxation,
            )

    def draw_precisions(self, rng: GibbsRNG) -> None:
        self.precisions = rng.draw_precision(_sum_squares(self.offsets), len(self.offsets))
        for block in self.blocks:
            block.draw_precisions(rng)

    def collect_vectors(self) -> np.ndarray:
        """Return every id's current vector: for one without a rating, its prior mean."""
        vectors = np.empty((len(self.rated), len(self.mean)), np.float32)
        vectors[self.rated] = self.vectors
        feature_shifts = sum(block.unrated_rows @ block.embeddings for block in self.blocks)
        vectors[~self.rated] = self.mean + feature_shifts
        return vectors


class GroupBiases:
    """A bias for each group of ratings, such as one user's ratings on one day."""

    def __init__(self, groups: np.ndarray) -> None:
        self.groups = groups
        self.values = np.zeros(int(groups.max()) + 1, np.float32)
        self.precision = 1 / INIT_BIAS_VARIANCE


class Chain:
    """The sampler's state, with each rating's residual under the current parameters."""

    def __init__(
        self,
        ratings: np.ndarray,
        users: EntityParams,
        items: EntityParams,
        group_biases: Sequence[GroupBiases],
        seed: int,
    ) -> None:
        self.users = users
        self.items = items
        self.group_biases = group_biases
        self._rng = GibbsRNG(seed)
        self._column_ids = (items.owners[users.rows], users.owners[items.rows])
        self.residuals = ratings.astype(np.float32)
        self.noise_precision = 1 / INIT_NOISE_VARIANCE
        # Each rating's precision: the noise's, times its user's and its item's reliability.
        self.weights = np.full(len(ratings), self.noise_precision, np.float32)

    def draw_parameters(self, overrelaxation: float) -> None:
        """Draw the vectors, embeddings and biases, given the precisions."""
        rng = self._rng
        entities = (self.users, self.items)
        for entity, fixed_entity, column_ids in zip(
            entities, entities[::-1], self._column_ids, strict=True
        ):
            kernels.draw_vectors(
                entity.starts,
                entity.rows,
                column_ids,
                fixed_entity.vectors,
                self.weights,
                self.residuals,
                entity.vectors,
                entity.offsets,
                entity.precisions,
                rng.draw_normals(entity.vectors.shape),
                overrelaxation,
            )
            entity.draw_prior_means(rng, overrelaxation)
        for biases in self.group_biases:
            kernels.draw_group_biases(
                biases.groups,
                self.weights,
                self.residuals,
                biases.values,
                biases.precision,
                rng.draw_normals(biases.values.shape),
                overrelaxation,
            )

    def draw_precisions(self) -> None:
        """Draw the hyperparameters: every prior's precision and each rating's noise precision."""
        rng = self._rng
        residuals = self.residuals
        for biases in self.group_biases:
            sum_of_squares = _sum_squares(biases.values)
            biases.precision = float(rng.draw_precision(sum_of_squares, len(biases.values)))
        sum_of_squares = (self.weights * residuals) @ residuals / self.noise_precision
        noise_precision = float(
            rng.draw_precision(sum_of_squares, len(residuals), INIT_NOISE_VARIANCE)
        )
        self.weights *= noise_precision / self.noise_precision
        self.noise_precision = noise_precision
        for entity, strength in (
            (self.users, USER_PRIOR_STRENGTH),
            (self.items, ITEM_PRIOR_STRENGTH),
        ):
            entity.draw_precisions(rng)
            previous = entity.reliabilities
            sum_of_squares = (
                kernels.sum_weighted_squares(entity.owners, self.weights, residuals, len(previous))
                / previous
            )
            entity.reliabilities = rng.draw_precision(
                sum_of_squares, np.diff(entity.starts), 1, strength
            )
            self.weights *= (entity.reliabilities / previous).take(entity.owners)
