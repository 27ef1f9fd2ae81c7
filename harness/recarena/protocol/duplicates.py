"""Duplicate rows: one event that was logged several times."""

import numpy as np

from recarena.data.dataset import Interactions
from recarena.protocol.id_encoding import IdIndex, mask_pair_starts
from recarena_adapters.arrays import build_id_mask


def find_originals(rows: Interactions, users: IdIndex) -> np.ndarray | None:
    """Return the index of each sorted row's first duplicate, or None if there are no duplicates.

    Duplicates agree in user, item, time, context and whether they are targets. Ratings and labels
    are ignored: a split that depended on them would reveal the test rows' values. Rows without a
    user are never duplicates, because they may come from different users.
    """
    is_first = mask_pair_starts(rows)
    if is_first.all():
        return None
    columns = [column for column in (get_event_times(rows), rows.targets) if column is not None]
    if rows.context is not None:
        columns.extend(rows.context.T)
    indices = np.arange(len(rows), dtype=np.int32)
    order: np.ndarray = indices
    if rows.positions is not None and len(columns) > 1:  # then duplicates need not be adjacent
        order = np.lexsort([*columns, np.cumsum(is_first)])
        columns = [column[order] for column in columns]
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    if rows.context is not None and (anonymous_code := users.anonymous_code) is not None:
        is_first |= rows.users == anonymous_code
    if is_first.all():
        return None
    originals = np.empty_like(indices)
    originals[order] = order[np.maximum.accumulate(indices * is_first)]
    return originals


def mask_duplicates_of(rows: Interactions, users: IdIndex, selected: np.ndarray) -> np.ndarray:
    """Mask the rows that are `selected`, or are duplicates of such rows."""
    if (originals := find_originals(rows, users)) is None:
        return selected
    return build_id_mask(originals[selected], len(rows))[originals]


def get_event_times(rows: Interactions) -> np.ndarray | None:
    """Return the column that is equal for simultaneous events: `times`, or else `positions`."""
    return rows.positions if rows.times is None else rows.times
