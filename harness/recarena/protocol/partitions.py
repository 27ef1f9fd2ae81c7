"""Running a splitter: its partitions are validated, and never separate duplicate rows."""

from collections.abc import Iterator

import numpy as np

from recarena.data.dataset import Interactions
from recarena.errors import InputError, wrap_plugin_errors
from recarena.protocol.duplicates import find_originals
from recarena.protocol.splitting import MAX_FOLDS, Partition, SplitContext, Splitter
from recarena_adapters.arrays import build_dense_index, build_id_mask


def iter_partitions(
    splitter: Splitter, rows: Interactions, context: SplitContext
) -> Iterator[Partition]:
    """Yield a partition of the sorted `rows` for each fold.

    Duplicate rows go to the same side, except in predefined test sets, which are left as they are.
    """
    can_regroup = splitter._may_separate_duplicates and not context.given
    originals = find_originals(rows, context.users) if can_regroup else None
    if originals is None:
        yield from _run_splitter(splitter, rows, context)
        return
    is_original = build_id_mask(originals, len(rows))
    groups = build_dense_index(is_original)[originals]
    for partition in _run_splitter(splitter, rows.take(is_original), context):
        yield Partition(**{name: mask[groups] for name, mask in _get_masks(partition).items()})


def _run_splitter(
    splitter: Splitter, rows: Interactions, context: SplitContext
) -> Iterator[Partition]:
    """Yield validated partitions. Raises InputError unless there are 1 to `MAX_FOLDS`."""
    with wrap_plugin_errors(f"the splitter {type(splitter).__name__}", splitter):
        fold_count = 0
        for fold_count, partition in enumerate(splitter.split(rows, context), 1):
            if not isinstance(partition, Partition) or fold_count > MAX_FOLDS:
                raise InputError(
                    f"split() must yield a Partition for each of 1 to {MAX_FOLDS} folds"
                )
            yield _validate_partition(partition, rows)
    if not fold_count:
        raise InputError("the splitter yields no fold")


def _validate_partition(partition: Partition, rows: Interactions) -> Partition:
    """Convert a splitter's masks to arrays, and raise InputError if they cannot make a fold."""
    masks = _get_masks(partition)
    is_complete = masks.keys() >= {"train", "test"}
    if not is_complete or any(m.dtype != bool or m.shape != (len(rows),) for m in masks.values()):
        raise InputError(f"a Partition takes boolean masks over the {len(rows):,} rows")
    partition = Partition(**masks)
    inputs = partition.train if partition.history is None else partition.train | partition.history
    if (inputs & partition.test).any():
        raise InputError("the splitter puts some rows in both the training and the test set")
    if partition.history is not None:
        test_users = rows.users[partition.history | partition.test]
        if np.isin(test_users, rows.users[partition.train]).any():
            raise InputError("with a `history`, no test user may have a training row")
    return partition


def _get_masks(partition: Partition) -> dict[str, np.ndarray]:
    return {name: np.asarray(mask) for name, mask in vars(partition).items() if mask is not None}
