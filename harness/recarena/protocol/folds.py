"""An experiment's folds, and the validation folds within them."""

from dataclasses import replace

import numpy as np

from recarena.data.dataset import DropCount
from recarena.errors import InputError
from recarena.protocol.build_fold import RowSource, build_fold, unpack_mask
from recarena.protocol.chronology import compute_repeat_fraction, is_chronological
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.exclusions import can_test_known_pairs
from recarena.protocol.filters import merge_repeats
from recarena.protocol.fold import Fold
from recarena.protocol.id_encoding import mask_pair_starts
from recarena.protocol.negatives import add_listed_negatives, add_sampled_negatives
from recarena.protocol.partitions import iter_partitions
from recarena.protocol.splitting import Partition, SplitContext, Splitter
from recarena.protocol.train_stats import TrainStats
from recarena_adapters.arrays import build_id_mask
from recarena_adapters.interface import TrainData, hash_value

MIN_REPEAT_FRACTION = 0.1
MAX_VALIDATION_USERS = 20_000  # more would slow scoring without improving the selection


def make_folds(encoded: EncodedDataset, protocol: ProtocolConfig) -> list[Fold]:
    """Split `encoded` into test folds, resolving the `auto` settings on the first fold."""
    context = SplitContext(encoded.users, encoded.items, given=encoded.test_sets)
    folds = []
    if protocol.relevant == "auto" and protocol.filter.min_rating is not None:
        protocol = replace(protocol, relevant=protocol.filter.min_rating)
    for partition in iter_partitions(protocol.split, encoded.rows, context):
        if protocol.repeat_items == "auto":
            protocol = replace(
                protocol, repeat_items=_should_count_repeats(encoded, partition, protocol)
            )
        fold = build_fold(encoded, lambda: encoded.rows, partition, protocol, "test")
        if not protocol.refit:
            fold = _skip_refit(fold, build_validation_fold(encoded, fold, protocol))
        if encoded.negatives is None:
            folds.append(add_sampled_negatives(fold, protocol.negatives, [encoded.seed, 0]))
        else:
            folds.append(add_listed_negatives(fold, encoded))
        # Every fold uses the positive threshold chosen from the first fold's training rows.
        protocol = replace(protocol, relevant=folds[0].relevant)
    return folds


def build_validation_fold(
    encoded: EncodedDataset,
    fold: Fold,
    protocol: ProtocolConfig,
    seed_index: int = 0,
    *,
    all_rows: bool = False,
) -> Fold:
    """Split a fold's training rows (or all rows, with `all_rows`) by its validation splitter.

    Each `seed_index` draws another random split.
    """
    if fold.validation and not all_rows:
        return fold.validation
    source = (lambda: encoded.rows) if all_rows else fold.unmerged_train
    protocol = replace(protocol, relevant=fold.relevant, repeat_items=fold.repeat_items)
    encoded = replace(encoded, scale=fold.stats.scale)
    if fold.validation_bits is not None and not all_rows:
        in_validation = unpack_mask(fold.validation_bits, source())
        partition = Partition(~in_validation, in_validation)
        return _build_from_partition(encoded, source, partition, protocol, seed_index)
    splitter = choose_validation_splitter(fold, protocol)
    return split_for_validation(encoded, source, protocol, seed_index, splitter)


def choose_validation_splitter(fold: Fold, protocol: ProtocolConfig) -> Splitter:
    # Unmerged rows, so that the choice does not depend on which items the test rows hold.
    return protocol.split.validation_splitter(fold.unmerged_train(), fold.unmerged_test())


def split_for_validation(
    encoded: EncodedDataset,
    source: RowSource,
    protocol: ProtocolConfig,
    seed_index: int = 0,
    splitter: Splitter | None = None,
) -> Fold:
    """Build a validation fold from `source` with `splitter`, which defaults to `protocol.split`."""
    splitter = splitter or protocol.split
    if protocol.repeat_items and not splitter.before_merging:
        raise InputError("validating with repeat_items needs times, or a `validation` file")
    rows = source if splitter.before_merging else lambda: merge_repeats(source())
    context = SplitContext(encoded.users, encoded.items, salt=1 + seed_index)
    *_, partition = iter_partitions(splitter, rows(), context)
    return _build_from_partition(encoded, rows, partition, protocol, seed_index)


def _build_from_partition(
    encoded: EncodedDataset,
    source: RowSource,
    partition: Partition,
    protocol: ProtocolConfig,
    seed_index: int,
) -> Fold:
    partition = _limit_test_users(partition, source().users)
    fold = build_fold(encoded, source, partition, protocol, "validation")
    negative_count = protocol.negatives
    if encoded.negatives:
        negative_count = round(len(encoded.negatives) / len(np.unique(encoded.negatives.users)))
    return add_sampled_negatives(fold, negative_count, [encoded.seed, 1 + seed_index])


def _skip_refit(fold: Fold, validation: Fold) -> Fold:
    """Train on the training rows of `validation`. The rest stay in the test users' histories."""

    def build_fold_data() -> TrainData:
        return replace(validation.train_data(), catalogue=fold.stats.catalogue)

    histories = fold.histories
    if not histories and fold.test.context is None:  # rows with context need no top-k lists
        histories = fold.train_data().select_users(fold.test_users)
    stats = TrainStats.from_train_data(build_fold_data(), not fold.repeat_items, histories)
    withheld = DropCount("not trained on: validation rows", fold.stats.rows - stats.rows)
    return replace(
        fold,
        unmerged_train=validation.unmerged_train,
        train_data=build_fold_data,
        stats=replace(stats, has_values=fold.stats.has_values),
        digest=hash_value([fold.digest, validation.digest, fold.is_chronological]),
        steps=(*fold.steps, withheld),
        histories=histories,
        validation=validation,
    )


def _should_count_repeats(
    encoded: EncodedDataset, first_partition: Partition, protocol: ProtocolConfig
) -> bool:
    """Decide `repeat_items: auto` on the first fold's training rows."""
    rows = encoded.rows
    splitter = protocol.split
    if not splitter.before_merging or rows.order is None or mask_pair_starts(rows).all():
        return False
    if encoded.negatives is not None:  # `candidates.file` omits each user's history
        return False
    train = rows.take(first_partition.train)
    test = rows.take(first_partition.test)
    if not (len(train) and len(test)) or train.rated.any() or not is_chronological(train, test):
        return False
    if not can_test_known_pairs(splitter, train, test, of_targets=True):
        return False
    if first_partition.validation is not None:
        later_mask = first_partition.validation[first_partition.train]
        earlier_mask = ~later_mask
    else:
        context = SplitContext(encoded.users, encoded.items, salt=1)
        try:
            *_, inner_partition = iter_partitions(
                splitter.validation_splitter(train, test), train, context
            )
        except InputError:
            return False
        earlier_mask = inner_partition.train
        later_mask = inner_partition.test
    if splitter.filters_training and protocol.filter.min_user > 1:  # new users are not evaluated
        later_mask = (
            later_mask & build_id_mask(train.users[earlier_mask], len(encoded.users))[train.users]
        )
    return compute_repeat_fraction(train, earlier_mask, later_mask) >= MIN_REPEAT_FRACTION


def _limit_test_users(partition: Partition, users: np.ndarray) -> Partition:
    """Restrict the test mask to at most MAX_VALIDATION_USERS users."""
    test_users = np.flatnonzero(np.bincount(users[partition.test]))
    if len(test_users) <= MAX_VALIDATION_USERS:
        return partition
    # Ids are in hash order, so this is a random sample.
    return replace(partition, test=partition.test & (users < test_users[MAX_VALIDATION_USERS]))
