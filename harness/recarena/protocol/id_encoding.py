"""A canonical order for ids and rows, derived from a seeded hash and not from the input order.

Real ids carry signal (MovieLens' low ids are its popular movies), and libraries are sensitive to
row order. After encoding, neither can affect a model, a tie-break or a fold.
"""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recarena._utils.parallel import chunked_apply
from recarena.data.dataset import Interactions
from recarena.data.io.ids import ANONYMOUS_ID, format_ids
from recarena_adapters.arrays import build_dense_index, build_id_mask, encode_pair_keys


@dataclass(frozen=True)
class IdIndex:
    """The user ids or the item ids. An id's code is its index in these arrays."""

    values: pd.Index  # in their original type
    text: pd.Index
    hashes: np.ndarray

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def anonymous_code(self) -> int | None:
        """The code shared by labelled rows that have no id, or None if there are no such rows."""
        codes = np.flatnonzero(self.text == ANONYMOUS_ID)
        return int(codes[0]) if len(codes) else None

    def take(self, indices: np.ndarray) -> IdIndex:
        return IdIndex(self.values[indices], self.text[indices], self.hashes[indices])


def build_id_index(values: pd.Index, id_kind: str, seed: int) -> tuple[IdIndex, np.ndarray]:
    """Sort ids by a seeded hash. Also return the new code of each element of `values`."""
    text = format_ids(values)
    key = hashlib.sha256(f"{id_kind} {seed}".encode()).hexdigest()[:16]
    hashes = pd.util.hash_array(text.to_numpy(object), hash_key=key, categorize=False)
    order = np.argsort(hashes)
    codes = np.empty(len(order), np.int32)
    codes[order] = np.arange(len(order), dtype=np.int32)
    return IdIndex(values, text, hashes).take(order), codes


def mix_hashes(hashes: np.ndarray, salt: int) -> np.ndarray:
    """Rehash with SplitMix64's finaliser. Each `salt` gives independent hashes."""
    mixed = hashes + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def mask_pair_starts(rows: Interactions) -> np.ndarray:
    """Mask the first of each pair's rows, which must be sorted."""
    is_pair_start = np.ones(len(rows), bool)
    is_pair_start[1:] = (rows.users[1:] != rows.users[:-1]) | (rows.items[1:] != rows.items[:-1])
    return is_pair_start


def compute_sort_order(rows: Interactions) -> np.ndarray:
    """Order rows by user and item, and a pair's repeats by time and then by their other columns."""
    item_bits = int(rows.items.max()).bit_length()
    row_bits = len(rows).bit_length()
    if int(rows.users.max()).bit_length() + item_bits + row_bits < 64:
        # `sort` is several times faster than `argsort`, so pack the row index into the key.
        def pack_sort_keys(chunk: slice) -> np.ndarray:
            pairs = (rows.users[chunk].astype(np.int64) << item_bits) | rows.items[chunk]
            return (pairs << row_bits) | np.arange(chunk.start, chunk.stop)

        keys = chunked_apply(pack_sort_keys, len(rows), np.int64)
        keys.sort()
        order = keys & ((1 << row_bits) - 1)
        keys >>= row_bits
    else:
        keys = encode_pair_keys(rows.users, rows.items)
        order = np.argsort(keys)
        keys = keys[order]
    tie_indices = np.flatnonzero(keys[1:] == keys[:-1])
    repeat_indices = np.union1d(tie_indices, tie_indices + 1)
    tie_columns = rows.values, rows.targets, rows.counts, rows.ratings
    columns = [column[order[repeat_indices]] for column in tie_columns if column is not None]
    if rows.context is not None:  # sorts before the ratings, so that they seldom affect the order
        hashes = np.zeros(len(repeat_indices), np.uint64)
        for cells in rows.context[order[repeat_indices]].T:
            hashes = mix_hashes(hashes + cells.astype(np.uint64), 0)
        columns.append(hashes)
    columns += [
        column[order[repeat_indices]]
        for column in (rows.times, rows.positions)
        if column is not None
    ]
    order[repeat_indices] = order[repeat_indices][np.lexsort([*columns, keys[repeat_indices]])]
    return order


def drop_unused_ids(
    rows: Interactions, users: IdIndex, items: IdIndex
) -> tuple[Interactions, IdIndex, IdIndex]:
    """Drop the ids that have no row left, and renumber the rest."""
    has_user = build_id_mask(rows.users, len(users))
    has_item = build_id_mask(rows.items, len(items))
    user_index = build_dense_index(has_user)
    item_index = build_dense_index(has_item)
    rows = replace(rows, users=user_index[rows.users], items=item_index[rows.items])
    return rows, users.take(has_user), items.take(has_item)
