"""Sort-based set operations on integers. For millions, NumPy's hash-based ones are 100x slower."""

import numpy as np


def merge_unique(*arrays: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys of `arrays`."""
    keys = np.sort(np.concatenate(arrays))
    return np.append(keys[:1], keys[1:][keys[1:] != keys[:-1]])


def is_member(keys: np.ndarray, members: np.ndarray) -> np.ndarray:
    return find_sorted(keys, np.sort(members)) >= 0


def find_sorted(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    """Return the index of each of `keys` in `sorted_keys`, or -1."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    indices = sorted_keys.searchsorted(keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)
