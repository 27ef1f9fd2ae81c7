"""The base class of models whose score is a dot product of user and item vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeGuard

import numpy as np

from recarena_adapters._numerics import fold_in
from recarena_adapters.arrays import iter_slices
from recarena_adapters.base import Adapter, ModelError, copy_with
from recarena_adapters.data import Pairs, Train

PAIRS_PER_BATCH = 1 << 12


@dataclass(frozen=True)
class Factors:
    """A vector for each user and each item, whose dot product is the score.

    Parameters
    ----------
    users : ndarray, shape (n_users, size)
    items : ndarray, shape (n_items, size)

    Examples
    --------
    >>> ones = np.ones((1, 2))
    >>> factors = Factors.biased(ones, ones, user_bias=np.array([3.0]), item_bias=np.array([0.5]))
    >>> factors.users @ factors.items.T
    array([[5.5]])
    """

    users: np.ndarray
    items: np.ndarray

    def __post_init__(self) -> None:
        if not (np.isfinite(self.users).all() and np.isfinite(self.items).all()):
            raise ModelError("diverged: its factors are not finite; try a lower learning rate")

    @classmethod
    def biased(
        cls, users: np.ndarray, items: np.ndarray, user_bias: np.ndarray, item_bias: np.ndarray
    ) -> Self:
        """Add biases as two more columns, so that scoring stays one matrix product.

        Add a global mean to either bias. The factors may have no columns.
        """
        user_ones, item_ones = np.ones((len(users), 1)), np.ones((len(items), 1))
        return cls(
            np.hstack([users, user_bias[:, None], user_ones], dtype=users.dtype),
            np.hstack([items, item_ones, item_bias[:, None]], dtype=users.dtype),
        )

    def score_pairs(self, pairs: Pairs) -> np.ndarray:
        scores = np.empty(len(pairs))
        for batch in iter_slices(len(pairs), PAIRS_PER_BATCH):
            users = self.users[pairs.users[batch]]
            items = self.items[pairs.items[batch]]
            scores[batch] = np.einsum("ij,ij->i", users, items)
        return scores


class FactorAdapter(Adapter):
    """A model that implements `factorise` instead of `fit`, and inherits scoring.

    It also inherits saving, similar items and fold-in.

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> class SVD(FactorAdapter):
    ...     def factorise(self, train):
    ...         u, s, vt = np.linalg.svd(train.matrix().toarray(), full_matrices=False)
    ...         return Factors(u[:, :1] * s[:1], vt[:1].T)
    >>> orders = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "x"]})
    >>> recarena.model(SVD).fit(orders).recommend("b")["score"].round(2).tolist()
    [0.45]
    """

    family = "factorisation"

    fitted: Factors
    _state_attributes: ClassVar = {"factors": "fitted"}

    def factorise(self, train: Train) -> Factors:
        """Fit the model, and return its factors."""
        raise NotImplementedError(f"{type(self).__name__} must define factorise(train)")

    def fit(self, train: Train) -> None:
        self.fitted = self.factorise(train)

    def end_epoch(self, update: Callable[[], Any] | None = None) -> None:
        """Call this from `factorise` after each epoch. `update` returns the current `Factors`."""
        super().end_epoch(lambda: setattr(self, "fitted", update() if update else self.fitted))

    def score(self, users: np.ndarray) -> np.ndarray:
        return self.fitted.users[users] @ self.fitted.items.T

    def score_new_user(self) -> np.ndarray | None:
        """Return the mean user's scores if the factors are non-personalised, and else None."""
        users, items = self.fitted.users, self.fitted.items
        for column in range(items.shape[1]):
            if np.ptp(users[:, column]) and np.ptp(items[:, column]):
                return None
        if len(users) < 2 or not is_scored_by_factors(self):
            return None
        return items @ users.mean(axis=0, dtype=float)

    def user_vectors(self, histories: Train) -> np.ndarray:
        """Return new users' vectors. Override this if the model has an exact fold-in.

        By default, a rating model regresses the ratings on the item vectors. Any other model
        predicts the user vector from the history's item vectors, by a regression on trained users.
        """
        return self._fold_in_function(histories)

    def fold_in(self, histories: Train) -> Self:
        users = self.user_vectors(histories).astype(self.fitted.users.dtype)
        # Copy, because constructing `Factors` would validate all the item vectors again.
        return copy_with(self, fitted=copy_with(self.fitted, users=users))

    @property
    def _approximates_users(self) -> bool:
        """Whether `user_vectors` is the general approximation, and not the model's own rule."""
        return type(self).user_vectors is FactorAdapter.user_vectors

    def item_similarities(self, items: np.ndarray) -> Any:
        """Return the cosine similarities of the item vectors, excluding the bias columns."""
        unit_vectors = self._unit_item_vectors
        return unit_vectors[items] @ unit_vectors.T if unit_vectors.shape[1] else None

    @cached_property
    def _unit_item_vectors(self) -> np.ndarray:
        """The item vectors at unit length, without bias columns. A zero vector becomes NaN."""
        users, items = self.fitted.users, self.fitted.items
        items = items[:, (np.ptp(users, axis=0) > 0) & (np.ptp(items, axis=0) > 0)]
        norms = np.linalg.norm(items, axis=1, keepdims=True)
        return np.ascontiguousarray(items / np.where(norms > 0, norms, np.nan))

    @cached_property
    def _fold_in_function(self) -> Callable[..., np.ndarray]:
        users, items = self.fitted.users, self.fitted.items
        if not np.ptp(users, axis=0).any():
            return lambda histories: users[np.zeros(histories.n_users, int)]
        fit_fold_in = (
            fold_in.fit_posterior_mean if self.learns_from == "ratings" else fold_in.fit_regression
        )
        return fit_fold_in(users, items, self._training_set())

    def predict(self, pairs: Pairs) -> np.ndarray:
        return self.fitted.score_pairs(pairs)


def is_scored_by_factors(adapter: Adapter) -> TypeGuard[FactorAdapter]:
    """Check that `adapter` scores by dot products of its factors, which allows faster ranking."""
    return isinstance(adapter, FactorAdapter) and type(adapter).score is FactorAdapter.score
