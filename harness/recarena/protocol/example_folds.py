"""The inner folds whose held-out rows are a reranker's training examples.

They depend on the training rows and the protocol alone, so that a fit on those rows outside an
experiment gives the same model as the experiment's.
"""

from collections.abc import Iterator
from dataclasses import replace

from recarena.errors import InputError
from recarena.protocol.build_fold import RowSource
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.fold import Fold
from recarena.protocol.folds import (
    build_validation_fold,
    choose_validation_splitter,
    split_for_validation,
)

MAX_FOLDS = 4
SUFFICIENT_USERS = 10_000


def derive_inner_protocol(fold: Fold, protocol: ProtocolConfig) -> ProtocolConfig:
    """Resolve `protocol` for splitting the training rows of `fold` as its test rows were split."""
    splitter = choose_validation_splitter(fold, protocol)
    return replace(protocol, split=splitter, relevant=fold.relevant, repeat_items=fold.repeat_items)


def iter_example_folds(
    encoded: EncodedDataset, source: RowSource, protocol: ProtocolConfig, first_fold: Fold
) -> Iterator[Fold]:
    """Yield `first_fold`, then earlier or resampled ones, up to SUFFICIENT_USERS or MAX_FOLDS."""
    fold = first_fold
    user_count = 0
    for fold_count in range(1, MAX_FOLDS + 1):
        yield fold
        user_count += len(fold.evaluated_indices)
        if user_count >= SUFFICIENT_USERS or fold_count == MAX_FOLDS:
            return
        try:
            if first_fold.is_chronological:
                fold = build_validation_fold(encoded, fold, protocol)
            else:
                fold = split_for_validation(encoded, source, protocol, seed_index=fold_count)
        except InputError:  # too few rows are left
            return
