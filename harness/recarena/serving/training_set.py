"""Applying a protocol to all of a data set's rows, for a fit with no test rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recarena.data.dataset import Dataset, Interactions
from recarena.errors import InputError
from recarena.experiment.default_split import SplitOption, is_timed_log, try_split_options
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.data_profile import DataProfile
from recarena.protocol.encoded import EncodedDataset, encode_all
from recarena.protocol.filters import Filter, merge_repeats
from recarena.protocol.fold import Fold
from recarena.protocol.folds import choose_validation_splitter, make_folds, split_for_validation
from recarena.protocol.id_encoding import mask_pair_starts
from recarena.protocol.positives import choose_threshold
from recarena.protocol.splitters import LeaveLast, UserHoldout, build_splitter, describe_splitter
from recarena.protocol.train_data import build_train_data
from recarena.serving.fit_protocol import FitProtocol
from recarena.serving.new_data import describe_side_tables
from recarena_adapters.arrays import build_id_mask
from recarena_adapters.interface import TrainData


@dataclass(frozen=True)
class TrainingSet:
    encoded: EncodedDataset  # every row, and every id of the side tables
    protocol: FitProtocol  # resolved

    @classmethod
    def from_dataset(cls, dataset: Dataset, protocol: FitProtocol, needs_split: bool) -> Self:
        """Resolve what `protocol` leaves to the data. `needs_split` is set for a reranker."""
        encoded = encode_all(dataset, protocol.id_seed, feature_only_ids=True)
        if protocol.merges_repeats:
            encoded = replace(encoded, rows=merge_repeats(encoded.rows))
        if protocol.repeat_items == "auto":
            has_repeats = not mask_pair_starts(encoded.rows).all()
            is_log = is_timed_log(dataset) and not dataset.clicks
            protocol = protocol.model_copy(update={"repeat_items": False})
            if is_log and (has_repeats or needs_split):
                protocol = _follow_default_split(dataset, encoded, protocol)
        resolved = {
            "data": DataProfile.from_dataset(dataset),
            "side_tables": describe_side_tables(dataset.spec),
        }
        protocol = protocol.model_copy(update=resolved)
        if protocol.relevant == "auto":
            threshold = choose_threshold(encoded, merge_repeats(encoded.rows))
            protocol = protocol.model_copy(update={"relevant": threshold})
        return cls(encoded, protocol)

    @cached_property
    def train_data(self) -> TrainData:
        """Every user's rows, since `min_user` only chooses whom to evaluate.

        Rows that the rest of the filter drops count as seen, but not as ratings or positives.
        """
        events = self.encoded.rows
        threshold = self.protocol.training_threshold
        if events.context is not None:  # observations make no lists, so none is needed as seen
            return build_train_data(self.encoded, self.filtered_rows, threshold)
        pairs = merge_repeats(events)
        data = build_train_data(self.encoded, events, threshold, pairs)
        passes = _mask_filtered_rows(pairs, self.protocol.filter)
        if passes.all():
            return data
        return replace(
            data,
            ratings=np.where(passes, data.ratings, np.float32("nan")),
            positives=data.positives & passes,
            catalogue=build_id_mask(pairs.items[passes], data.n_items),
        )

    @cached_property
    def filtered_rows(self) -> Interactions:
        rows = self.encoded.rows
        passes = _mask_filtered_rows(rows, self.protocol.filter)
        return rows if passes.all() else rows.take(passes)

    @cached_property
    def inner_protocol(self) -> ProtocolConfig:
        """How rows are held out. By default they are each user's last, or else random ones."""
        protocol = self.protocol
        if protocol.validation_split:
            splitter = build_splitter(protocol.validation_split)
        else:
            splitter = UserHoldout() if self.encoded.rows.order is None else LeaveLast()
        return ProtocolConfig(
            splitter, protocol.filter, protocol.relevant, protocol.train_on, protocol.repeat_items
        )

    @cached_property
    def inner_encoded(self) -> EncodedDataset:
        """`encoded` with a fixed scale, which inner folds would otherwise take from fewer rows."""
        return replace(self.encoded, scale=self.train_data.scale)

    @cached_property
    def validation_fold(self) -> Fold:
        return split_for_validation(
            self.inner_encoded, lambda: self.filtered_rows, self.inner_protocol
        )


def _follow_default_split(
    dataset: Dataset, encoded: EncodedDataset, protocol: FitProtocol
) -> FitProtocol:
    """Take `repeat_items` and the validation split from an experiment with no `split`."""

    def split_data(option: SplitOption) -> tuple[ProtocolConfig, list[Fold]]:
        splitter = build_splitter(option.split)
        config = ProtocolConfig(splitter, Filter(min_user=option.min_user))
        rows = encoded.rows if splitter.before_merging else merge_repeats(encoded.rows)
        return config, make_folds(replace(encoded, rows=rows), config)

    def count_users(result: tuple[ProtocolConfig, list[Fold]]) -> int:
        return min(len(fold.evaluated_indices) for fold in result[1])

    try:
        config, folds = try_split_options(dataset, split_data, count_users)
    except InputError:  # the log is too small for any experiment
        return protocol
    resolved = {
        "repeat_items": folds[0].repeat_items,
        "filter": config.filter,
        "validation_split": describe_splitter(choose_validation_splitter(folds[-1], config)),
    }
    return protocol.model_copy(update=resolved)


def _mask_filtered_rows(rows: Interactions, row_filter: Filter) -> np.ndarray:
    """Mask the rows that pass the rules on ratings, and whose item meets `min_item`."""
    passes = np.ones(len(rows), bool)
    for allowed, _ in row_filter.iter_rating_masks(rows):
        passes &= allowed
    if row_filter.min_item > 1:
        core_items = rows.items[passes][row_filter.mask_k_core(rows.take(passes))]
        passes &= np.isin(rows.items, core_items)
    return passes
