"""Training pairs that cannot be test targets in a split, and so are excluded from the lists."""

import numpy as np

from recarena._utils.sets import find_sorted
from recarena.data.dataset import Interactions
from recarena.protocol.duplicates import get_event_times
from recarena.protocol.id_encoding import mask_pair_starts
from recarena.protocol.splitting import Splitter
from recarena_adapters.arrays import encode_pair_keys


def mask_rows_among(rows: Interactions, sorted_keys: np.ndarray) -> np.ndarray:
    """Mask the rows whose pair is one of `sorted_keys`."""
    return find_sorted(encode_pair_keys(rows.users, rows.items), sorted_keys) >= 0


def can_test_known_pairs(
    splitter: Splitter, history: Interactions, held_out: Interactions, *, of_targets: bool
) -> bool:
    """Whether a pair of `history` can be a test target.

    `of_targets` selects the pairs with a target event; otherwise those with only other events.
    Given files and custom splitters may omit such pairs, so their `held_out` rows are inspected.
    """
    if not splitter.before_merging or splitter._cuts_by_time:
        return splitter.before_merging
    keys = encode_pair_keys(history.users, history.items)
    if history.targets is not None:
        target_keys = keys[history.targets]
        keys = target_keys if of_targets else keys[find_sorted(keys, target_keys) < 0]
    is_known = mask_rows_among(held_out, keys)
    return bool((is_known if held_out.targets is None else is_known & held_out.targets).any())


def mask_unrepeatable_pairs(history: Interactions, held_out: Interactions) -> np.ndarray | None:
    """Mask the pairs of `history` with a target event that is no earlier than the user's test.

    Leave-one-out trains on the rest of the test item's basket. A second event of such an item at
    that time would be a duplicate, so the item cannot be the target. None means an empty mask.
    """
    history_times = get_event_times(history)
    test_times = get_event_times(held_out)
    if history_times is None or test_times is None:
        return None
    if history_times.max(initial=-np.inf) < test_times.min(initial=np.inf):
        return None
    first_test_times = np.full(max(history.users.max(), held_out.users.max()) + 1, np.inf)
    np.minimum.at(first_test_times, held_out.users, test_times)
    is_late = history_times >= first_test_times[history.users]
    if history.targets is not None:
        is_late &= history.targets
    return np.logical_or.reduceat(is_late, np.flatnonzero(mask_pair_starts(history)))
