"""Rows without a user, which the evaluation treats as independent of each other."""

from collections.abc import Iterator, Sequence

import numpy as np

from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.fold import Fold


def separate_anonymous_users(
    encoded: EncodedDataset, folds: Sequence[Fold]
) -> Iterator[np.ndarray]:
    """Yield each fold's test users, with a new code for each anonymous row of any fold.

    The bootstrap then resamples each such row separately, and `gauc` never pairs two of them.
    """
    anonymous_user = encoded.users.anonymous_code
    next_code = len(encoded.users)
    for fold in folds:
        users = fold.test.users
        if anonymous_user is not None:
            rows = np.flatnonzero(users == anonymous_user)
            users = users.copy()
            users[rows] = next_code + np.arange(len(rows))
            next_code += len(rows)
        yield users
