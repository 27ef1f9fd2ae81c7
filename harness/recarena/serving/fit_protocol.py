"""The protocol's settings for a final fit, which results and saved models both store."""

from typing import Any, Literal

from pydantic import Field

from recarena._utils.schema import Schema
from recarena.execution.limits import Limits
from recarena.protocol.data_profile import DataProfile
from recarena.protocol.filters import Filter
from recarena.protocol.positives import Threshold
from recarena_adapters.interface import SeenItems


class FitProtocol(Schema):
    """All that decides a fit besides the model's parameters. The fit resolves each "auto"."""

    seed: int = 0  # the model's
    id_seed: int = 0  # of the hash that orders ids and splits rows
    relevant: Threshold | Literal["auto"] = "auto"
    train_on: Literal["likes", "all"] = "likes"
    repeat_items: bool | Literal["auto"] = "auto"
    excludes_viewed: bool = False  # whether lists leave out items with any event, not only targets
    merges_repeats: bool = False  # whether a pair's events become one, as before a random split
    filter: Filter = Filter()
    # As `split` in an experiment file: how a reranker's rows are held out. None suits the data.
    validation_split: dict[str, Any] | None = None
    limits: Limits = Limits()
    data: DataProfile = DataProfile()
    side_tables: dict[str, Any] = Field(
        default={}
    )  # the options `users` and `items`, with absolute paths

    @property
    def training_threshold(self) -> Threshold:
        """The lowest rating that an implicit-feedback model learns from."""
        assert self.relevant != "auto"
        return "all" if self.train_on == "all" else self.relevant

    def choose_seen_items(self, exclude_seen: bool | None) -> SeenItems:
        """Say which of a user's own items to leave out. None follows the protocol."""
        if exclude_seen is None:
            exclude_seen = not self.repeat_items
        if not exclude_seen:
            return "none"
        return "all" if self.excludes_viewed else "targets"
