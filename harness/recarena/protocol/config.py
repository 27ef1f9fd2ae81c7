"""The settings that decide an experiment's folds."""

from dataclasses import dataclass
from typing import Literal

from recarena.protocol.filters import Filter
from recarena.protocol.positives import Threshold
from recarena.protocol.splitting import Splitter


@dataclass(frozen=True)
class ProtocolConfig:
    split: Splitter
    filter: Filter
    relevant: Threshold | Literal["auto"] = "auto"
    train_on: Literal["likes", "all"] = "likes"
    repeat_items: bool | Literal["auto"] = "auto"
    refit: bool = True
    negatives: int = 0  # sampled per user; 0 ranks the whole catalogue
