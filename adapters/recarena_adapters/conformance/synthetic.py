"""Synthetic data with a known structure that every family of model can learn."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recarena_adapters._ranking.train_data import TrainData
from recarena_adapters.data import Features

# (users, items). No shape is square, so that transposed scores are detected.
SMALL = (36, 24)
MEDIUM = (200, 140)
LARGE = (720, 240)
CHAIN_SHAPE = (1500, 30)
DENSITY = 0.3
# The terms of a utility, as fractions of the rating scale.
GROUP_EFFECT = 0.24
ITEM_BIAS = 0.14
USER_BIAS_STD = 0.04
NOISE_STD = 0.07
POSITIVE_UTILITY = 0.6
FIRST_TIME = 1.5e9
TIME_SPAN = 86_400.0


@dataclass(frozen=True)
class SyntheticData:
    """Two groups of users, each of which rates the items of its group higher.

    All users rate `good_items`, half of the items, higher, so these have more positives. Features
    and words identify the group. Every matrix is users x items.
    """

    user_groups: np.ndarray
    item_groups: np.ndarray
    good_items: np.ndarray
    utilities: np.ndarray  # from 0 to 1, for every pair
    seen: np.ndarray
    unrated: np.ndarray
    times: np.ndarray | None
    scale: tuple[float, float] = (1, 5)
    step: float = 1

    @classmethod
    def generate(cls, shape: tuple[int, int]) -> Self:
        rng = np.random.default_rng(0)
        user_groups = rng.permutation(shape[0]) % 2
        good_items, item_groups = np.divmod(rng.permutation(shape[1]) % 4, 2)
        utilities = (
            0.5
            + np.where(user_groups[:, None] == item_groups, GROUP_EFFECT, -GROUP_EFFECT)
            + np.where(good_items, ITEM_BIAS, -ITEM_BIAS)
            + rng.normal(0, USER_BIAS_STD, (shape[0], 1))
            + rng.normal(0, NOISE_STD, shape)
        )
        seen = rng.random(shape) < (0.6 if shape == SMALL else DENSITY)
        times = FIRST_TIME + np.rint(TIME_SPAN * rng.random(shape))
        unrated = np.zeros(shape, bool)
        return cls(
            user_groups, item_groups, good_items > 0, utilities.clip(0, 1), seen, unrated, times
        )

    @classmethod
    def generate_markov_chain(cls) -> tuple[Self, np.ndarray]:
        """Generate users who follow one cycle of items. Return the data and each user's next item.

        A model that ignores order cannot distinguish the next item from the one that precedes the
        user's first item in the cycle.
        """
        rng = np.random.default_rng(0)
        n_users, n_items = CHAIN_SHAPE
        cycle = rng.permutation(n_items)
        data = cls.generate(CHAIN_SHAPE)
        start_positions = rng.integers(n_items, size=n_users)
        lengths = rng.integers(4, 9, n_users)
        steps = (cycle.argsort() - start_positions[:, None]) % n_items
        seen = steps < lengths[:, None]
        times = FIRST_TIME + 60.0 * steps
        walks = replace(data, seen=seen, times=times, utilities=np.ones(CHAIN_SHAPE))
        return walks, cycle[(start_positions + lengths) % n_items]

    @property
    def ratings(self) -> np.ndarray:
        low, high = self.scale
        return low + self.step * np.rint(self.utilities * (high - low) / self.step)

    def drop_times(self) -> Self:
        return replace(self, times=None)

    def train_data(self) -> TrainData:
        users, items = (ids.astype(np.int32) for ids in np.nonzero(self.seen))
        return TrainData(
            users=users,
            items=items,
            ratings=np.where(self.unrated, np.nan, self.ratings)[self.seen].astype(np.float32),
            counts=None,
            times=None if self.times is None else self.times[self.seen],
            positives=(self.unrated | (self.utilities >= POSITIVE_UTILITY))[self.seen],
            catalogue=np.ones(len(self.item_groups), bool),
            scale=self.scale,
            user_features=_build_features(self.user_groups, "club", "hobby"),
            item_features=_build_features(self.item_groups, "genre", "tag"),
            item_words=_build_features(self.item_groups, "title", "blurb"),
        )


def _build_features(groups: np.ndarray, group_field: str, noise_field: str) -> Features:
    """Build one attribute that identifies the group, and one with up to three random values."""
    random_values = np.random.default_rng(len(groups)).random((len(groups), 3)) < 0.4
    owners, columns = np.nonzero(np.column_stack([groups == 0, groups == 1, random_values]))
    return Features(
        n_ids=len(groups),
        owners=owners.astype(np.int32),
        columns=columns.astype(np.int32),
        fields=np.array([0, 0, 1, 1, 1], np.int32),
        labels=("north", "south", "red", "green", "blue"),
        field_names=(group_field, noise_field),
    )
