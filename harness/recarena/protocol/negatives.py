"""Sampled evaluation: each user's test items are ranked among a few negatives, not all items.

Negatives and targets must come from one population. If any kind of item could be only a target,
such as one that the user has viewed, a model could identify the target from that alone.
"""

from dataclasses import replace

import numpy as np

from recarena._utils.sets import is_member, merge_unique
from recarena.errors import InputError
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.fold import Fold
from recarena_adapters import Pairs
from recarena_adapters.arrays import decode_pair_keys, encode_pair_keys
from recarena_adapters.interface import hash_value

MAX_CANDIDATES = 100_000_000  # over all users
MIN_REPEAT_NEGATIVES = 0.5  # in a file, as a fraction of those that uniform sampling would draw


def add_sampled_negatives(fold: Fold, count: int, seed: list[int]) -> Fold:
    """Give each test user `count` negatives. With 0, the whole catalogue is ranked."""
    user_count = len(fold.test_users)
    if user_count * min(count, fold.stats.n_items) > MAX_CANDIDATES:
        raise InputError(
            f"`candidates.sample` of {count:,} times {user_count:,} test users exceeds the limit "
            f"of {MAX_CANDIDATES:,} negatives; lower `candidates.sample`"
        )
    if not count:
        return fold
    return _add_negatives(fold, _sample_negatives(fold, count, np.random.default_rng(seed)))


def add_listed_negatives(fold: Fold, encoded: EncodedDataset) -> Fold:
    """Give each test user their negatives from `candidates.file`."""
    negatives = encoded.negatives
    assert negatives is not None
    missing_users = np.setdiff1d(fold.test_users[fold.evaluated_indices], negatives.users)
    if len(missing_users):
        raise InputError(
            f"`candidates.file` has no negatives for {len(missing_users):,} test users, such as "
            f"{encoded.users.text[missing_users[0]]!r}"
        )
    if fold.repeat_items:
        _require_repeat_negatives(fold, negatives)
    return _add_negatives(fold, negatives)


def _require_repeat_negatives(fold: Fold, negatives: Pairs) -> None:
    """Raise InputError if `negatives` omits users' history items, whether bought or only viewed."""
    history = fold.histories or fold.train_data()
    is_target = np.ones(len(history.users), bool) if history.targets is None else history.targets
    negative_keys = encode_pair_keys(negatives.users, negatives.items)
    for row_mask in (is_target, ~is_target):
        users = history.users[row_mask]
        count = is_member(negative_keys, encode_pair_keys(users, history.items[row_mask])).sum()
        item_counts = np.bincount(users, minlength=fold.stats.n_users)
        expected_count = item_counts[negatives.users].sum() / fold.stats.catalogue.sum()
        if count < MIN_REPEAT_NEGATIVES * expected_count:
            raise InputError(
                f"`repeat_items` is true, but `candidates.file` has {count:,} negatives from their "
                f"own user's history where sampling would give about {expected_count:,.0f}, so "
                "such an item reveals the target; use `candidates.sample` or `repeat_items: false`"
            )


def _sample_negatives(fold: Fold, count: int, rng: np.random.Generator) -> Pairs:
    """Sample uniformly, without replacement, from each user's unseen catalogue items."""
    catalogue = np.flatnonzero(fold.stats.catalogue)
    users = fold.test_users
    keys = merge_unique(
        fold.compute_seen_keys(), encode_pair_keys(fold.test.users, fold.test.items)
    )
    excluded_users, excluded_items = decode_pair_keys(_keep_catalogue_items(keys, fold))
    excluded_indices = catalogue.searchsorted(excluded_items)
    starts = excluded_users.searchsorted(users)
    stops = excluded_users.searchsorted(users + 1)
    samples = []
    for start, stop in zip(starts, stops, strict=True):
        free_count = len(catalogue) - (stop - start)
        free_indices = rng.choice(free_count, min(count, free_count), replace=False)
        # The nth free index is n plus the count of excluded ones with at most n free before them.
        free_counts_before = excluded_indices[start:stop] - np.arange(stop - start)
        samples.append(
            catalogue[free_indices + free_counts_before.searchsorted(free_indices, "right")]
        )
    return Pairs(np.repeat(users, [*map(len, samples)]), np.concatenate(samples, dtype=np.int32))


def _add_negatives(fold: Fold, negatives: Pairs) -> Fold:
    """Set each test user's candidates to their test items plus their unseen negatives."""
    keys = encode_pair_keys(negatives.users, negatives.items)[
        np.isin(negatives.users, fold.test_users)
    ]
    keys = merge_unique(
        keys[~is_member(keys, fold.compute_seen_keys())],
        encode_pair_keys(fold.test.users, fold.test.items),
    )
    candidates = Pairs(*decode_pair_keys(_keep_catalogue_items(keys, fold)))
    sizes = np.bincount(candidates.users, minlength=fold.stats.n_users).astype(np.int32)
    stats = replace(fold.stats, candidates=sizes)
    return replace(
        fold, candidates=candidates, stats=stats, digest=hash_value([fold.digest, candidates])
    )


def _keep_catalogue_items(keys: np.ndarray, fold: Fold) -> np.ndarray:
    return keys[fold.stats.catalogue[keys.astype(np.int32)]]
